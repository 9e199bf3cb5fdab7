"""Finds out which projects a run tests, and at which commits."""

import re
from collections.abc import Collection
from pathlib import Path

from xrun.build.tree import files_of
from xrun.cache import shipped
from xrun.record.model import Revision, grouped
from xrun.session import Session
from xrun.suites.plan import Plan
from xrun.toolchains.git import git_output

_LINK = "120000"
"""Git's mode for a symbolic link."""


def revisions_of(session: Session, plans: Collection[Plan], matrix: Path) -> list[Revision]:
    """Return one entry for each repository that holds a suite, and for each suite's folder that is in none."""
    tops = {folder: _repository_of(session, folder) for folder in {plan.project_folder for plan in plans}}
    # If xrun runs from a checkout, that is not the project of a matrix elsewhere.
    if (own_checkout := tops.get(shipped("kernels"))) and not matrix.is_relative_to(own_checkout):
        tops[shipped("kernels")] = None
    revisions = []
    for folder, own in grouped(plans, lambda plan: tops[plan.project_folder] or plan.project_folder).items():
        name = "the bundled kernels" if folder == shipped("kernels") else folder.name
        revision = Revision(name=name, suites=[plan.name for plan in own])
        if folder in tops.values() and (commit := git_output(session, folder, "rev-parse", "--verify", "HEAD")):
            revision.commit = commit.strip()
            revision.tags = (git_output(session, folder, "tag", "--points-at", "HEAD") or "").split()
            revision.dirty = _has_changes(session, folder, own, matrix)
        revisions.append(revision)
    return revisions


def _repository_of(session: Session, folder: Path) -> Path | None:
    """A folder of which git tracks nothing, such as an unpacked archive, is no part of the repository around it."""
    top = git_output(session, folder, "rev-parse", "--show-toplevel")
    return Path(top.removesuffix("\n")) if top and git_output(session, folder, "ls-files") else None


def _has_changes(session: Session, top: Path, plans: list[Plan], matrix: Path) -> bool:
    """A file that git does not track counts only if a suite takes it, and is not the matrix file."""
    status = git_output(session, top, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=none")
    listing = git_output(session, top, "ls-files", "-z", "-v", "--stage", "--recurse-submodules")
    if status != "" or listing is None:
        return True
    entries = re.findall(r"(?s)(\S) (\d+) (\w+) \d\t([^\0]*)", listing)
    taken = (plan.tree.root.resolve() / name for plan in plans for name in files_of(session, plan.tree))
    if {path for path in taken if path.is_relative_to(top)} - {matrix, *(top / name for *_, name in entries)}:
        return True
    # Git's status does not look at a file that is marked `assume-unchanged` or `skip-worktree`.
    unwatched = {
        name: digest for tag, mode, digest, name in entries if tag != "H" and mode != _LINK and (top / name).is_file()
    }
    digests = git_output(session, top, "hash-object", "--", *unwatched) if unwatched else ""
    return digests is None or digests.split() != list(unwatched.values())
