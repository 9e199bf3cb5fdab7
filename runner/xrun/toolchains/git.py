"""The one way in which xrun calls git."""

import os
import re
import shutil
from pathlib import Path, PurePosixPath

from xrun.machines.base import Command, Finished
from xrun.platforms.releases import CURRENT_RELEASE
from xrun.session import Session
from xrun.toolchains.debian import Download

_SETTINGS = ("safe.directory=*", "core.fsmonitor=", "core.hooksPath=/dev/null", "protocol.file.allow=always")
_OF_THE_INSTALLATION = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME")


def git(session: Session, folder: Path, *arguments: object) -> Finished:
    """Run git in the repository around a folder, with no hooks, and without refreshing that repository's index.

    Git gives its aliases and hooks variables such as GIT_DIR, which would send the command to another repository. So it
    gets the same clean environment as a build does.
    """
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    env = {name: os.environ[name] for name in _OF_THE_INSTALLATION if name in os.environ}
    program = "git"
    if root := _fetched_for(session, folder):
        program, env["GIT_EXEC_PATH"] = str(root / "usr/bin/git"), str(root / "usr/lib/git-core")
    argv = [program, "--no-optional-locks", *options, *map(str, arguments)]
    return session.local.run(Command(argv, PurePosixPath(folder), env, slots=0), limit=1 << 28)


def git_output(session: Session, folder: Path, *arguments: object) -> str | None:
    """What git prints, or None if it fails."""
    done = git(session, folder, *arguments)
    return os.fsdecode(done.stdout.data) if done.ending.ok else None


def absent_submodules(session: Session, folder: Path) -> list[str]:
    """The paths of the submodules that are not checked out."""
    status = git_output(session, folder, "submodule", "status") if (folder / ".gitmodules").is_file() else ""
    return re.findall(r"(?m)^-\w+ (.*)$", status or "")


def _fetched_for(session: Session, folder: Path) -> Path | None:
    """Debian's git, for a checkout on a machine that has none. Without git, ignored files would count as sources."""
    if shutil.which("git") or not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return None
    root = Download(("git",), release=CURRENT_RELEASE).root_if_possible(session)
    if root is None:
        note = "git is not installed and could not be fetched, so the files that it ignores count as sources too."
        session.once(session.listener.note, note)
    return root
