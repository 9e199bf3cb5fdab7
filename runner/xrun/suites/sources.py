"""Which of the user's files a cell was built from, and which were left out."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from posixpath import basename, dirname, normpath, relpath

from xrun.build.folders import list_tree
from xrun.build.freshness import RecordedStep
from xrun.build.tree import contents_of, ignored_data, ignored_sources
from xrun.errors import Unavailable
from xrun.phrases import some_of
from xrun.suites.base import JobContext
from xrun.warning_kinds import WarningKind

ANY_FILE = ""
"""Is listed among the compiled files when a build could not be traced, and so may have read any file."""

_SYSTEM_PATH = re.compile(r"/(usr/(?!local/include/)|lib\w*/|s?bin/|etc/|run/|var/(cache|lib)/)")
_IN_HIDDEN_FOLDER = re.compile(r"(^|/)\.[^/]*/")
_DIGEST = re.compile(r"[0-9a-f]{20}")


def note_compiled(
    context: JobContext, source: PurePosixPath, steps: Collection[RecordedStep], changed: Iterable[str] = ()
) -> None:
    """Record a digest of each file that the build steps read, to check that all cells and shards use the same sources.

    `source` is where the tree lies on the builder. `changed` has the paths that were written while a step read them.
    """
    tree, found = context.job.plan.tree, _users_files(context, source, steps)
    first_seen = context.session.once_for(("first seen", tree), dict[str, str])
    edited = {name for name, digest in found.items() if first_seen.setdefault(name, digest) != digest}
    edited |= found.keys() & {relpath(path, tree.root) for path in changed}
    if edited:
        raise Unavailable(
            f"{some_of(sorted(edited), 3)} changed during the run, so the cells would not test the same code. "
            "Run it again."
        )
    context.compiled |= found
    if not any(step.read for step in steps):
        context.compiled[ANY_FILE] = ""


def _users_files(context: JobContext, source: PurePosixPath, steps: Collection[RecordedStep]) -> dict[str, str]:
    """Return the digests of the user's files that the steps read, by their paths from the tree's root."""
    tree, is_local, cache = context.job.plan.tree, context.setup.builder.is_local, f"{context.session.cache}/"
    in_place = is_local and source == PurePosixPath(tree.root)
    made_by_builds = context.session.once_for("made by builds", set[str])
    made_by_builds.update(path for step in steps for path, _ in step.made if not path.startswith(cache))
    found = {}
    for raw_path, state in set().union(*(step.read for step in steps)):
        path, digest = normpath(raw_path), state.partition(" ")[0]
        name = path.removeprefix(f"{source}/")
        if name != path and not in_place:
            found[name] = contents_of(context.session, tree).get(name, "")
        elif path in made_by_builds or _IN_HIDDEN_FOLDER.search(name):  # such as the files of a compiler cache
            continue
        elif name != path:
            found[name] = digest
        elif is_local and not path.startswith(cache) and _is_source_outside_tree(path, state):
            found[relpath(path, tree.root)] = digest
    return {name: digest for name, digest in found.items() if _DIGEST.fullmatch(digest)}


def _is_source_outside_tree(path: str, state: str) -> bool:
    """Whether a file outside the tree counts as one of the user's sources.

    Tools and system files do not count, because they may differ from one shard's machine to the next.
    """
    is_tool = "executable" in state or re.search(r"\.(so(\.\d+)*|pyc?|json|cmake)$", path)
    return not is_tool and not _SYSTEM_PATH.match(path)


def warn_of_ignored_sources(context: JobContext, source: PurePosixPath) -> None:
    """Warn of source files and test data that the build did not get because git ignores them.

    Call this after the build, which may have generated those files itself.
    """
    session, tree = context.session, context.job.plan.tree
    if not (ignored := [*ignored_sources(session, tree), *ignored_data(session, tree)]):
        return
    files = list_tree(context.setup.builder, source.parent)
    filled_folders = {f"{dirname(name)}/" for name in files if not basename(name).startswith(".")}
    present = {*files, *filled_folders}
    made = {PurePosixPath(name).name for name in present if not name.startswith(f"{source.name}/")}
    lacking = [
        name for name in ignored if f"{source.name}/{name}" not in present and PurePosixPath(name).name not in made
    ]
    if lacking:
        context.warn(
            WarningKind.GIT_IGNORED,
            f"the build did not get {some_of(lacking, 3)}, which git ignores",
            "List the files that the suite needs under `files`.",
            lacking,
        )
