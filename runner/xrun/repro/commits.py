"""Finds the commit that brought a finding. Git chooses the commits, in a scratch clone."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from xrun.errors import Mistake, Unavailable
from xrun.session import Session
from xrun.toolchains.git import git

GOOD, BAD, SKIP = "good", "bad", "skip"
_ONLY_SKIPPED_ARE_LEFT = 2
"""An exit status of `git bisect`."""


@dataclass(frozen=True)
class Repository:
    session: Session
    root: Path

    @classmethod
    def around(cls, session: Session, folder: Path) -> "Repository":
        done = git(session, folder, "rev-parse", "--show-toplevel")
        if done.ending.unstarted:
            raise Unavailable("bisect needs git, which is not installed")
        if not done.ending.ok:
            raise Mistake(f"{folder} is not in a git repository, so there are no commits to search")
        return cls(session, Path(os.fsdecode(done.stdout.data).removesuffix("\n")))

    def git(self, *arguments: object) -> str:
        # The work tree is named, so that no setting can lead a checkout to another folder.
        done = git(self.session, self.root, f"--work-tree={self.root}", *arguments)
        if not done.ending.ok:
            raise Unavailable(f"git {arguments[0]} failed: {done.error_summary}")
        return os.fsdecode(done.stdout.data)

    def commit(self, name: str) -> str:
        done = git(self.session, self.root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if not done.ending.ok:
            raise Mistake(f"the repository {self.root} has no commit '{name}'")
        return done.stdout.text.strip()

    def is_ancestor(self, older: str, newer: str) -> bool:
        return git(self.session, self.root, "merge-base", "--is-ancestor", older, newer).ending.ok

    def title(self, commit: str) -> str:
        return self.git("log", "-1", "--format=%h %s", commit).strip()

    def submodules(self) -> dict[str, str]:
        """The commit of each submodule, by its path."""
        return {path: commit for commit, path in re.findall(r"160000 (\w+) \d\t([^\0]*)", self.git("ls-files", "-sz"))}


@dataclass(frozen=True)
class Scratch:
    """A clone that shares the original's objects. Files that git does not track are copied into each checkout."""

    original: Repository
    clone: Repository

    @classmethod
    def of(cls, original: Repository, folder: Path) -> "Scratch":
        done = git(original.session, original.root, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)
        if not done.ending.ok:
            raise Unavailable(f"git clone failed: {done.error_summary}")
        return cls(original, Repository(original.session, folder))

    def check_out(self, commit: str) -> None:
        root, source = self.clone.root, self.original.root
        self.clone.git("checkout", "--quiet", "--force", "--detach", commit)
        self.clone.git("clean", "-ffdxq")
        for path, wanted in self.clone.submodules().items():
            if (source / path / ".git").exists():
                shutil.rmtree(root / path)
                Scratch.of(Repository(self.clone.session, source / path), root / path).check_out(wanted)
        for name in self.original.git("ls-files", "-z", "--others", "--exclude-standard").split("\0"):
            # At this commit, one of the file's folders may be a link that leads out of the clone.
            is_inside = (root / name).resolve().is_relative_to(root.resolve())
            if (source / name).is_file() and is_inside and not os.path.lexists(root / name):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, root / name)

    def first_bad(self, good: str, bad: str, test: Callable[[str], str]) -> list[str]:
        """The first bad commit. If skipped commits hide it, all that it may be, with the oldest first.

        `test` says of a commit whether it is GOOD or BAD, or is to be skipped.
        """
        self._bisect("start", "--no-checkout", bad, good)
        skipped: set[str] = set()
        # What git prints cannot tell when it is done, since it quotes the commits' own messages.
        while not skipped.issuperset(self._candidates()[:-1]):
            commit = self.clone.commit("BISECT_HEAD")
            if (verdict := test(commit)) == SKIP:
                skipped.add(commit)
            self._bisect(verdict, commit)
        return self._candidates()

    def _candidates(self) -> list[str]:
        """The commits that may still be the first bad one. The last of them is known to be bad."""
        return self.clone.git("rev-list", "--reverse", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*").split()

    def _bisect(self, *arguments: str) -> None:
        done = git(self.clone.session, self.clone.root, "bisect", *arguments)
        if done.ending.code not in (0, _ONLY_SKIPPED_ARE_LEFT):
            raise Unavailable(f"git bisect failed: {done.error_summary}")
