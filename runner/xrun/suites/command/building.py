"""Builds a command suite with its own scripts."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from xrun.build.scripted import ScriptedBuild, Scripts
from xrun.build.shared_files import SharedFiles
from xrun.build.tree import snapshot
from xrun.build.workspace import BuildWorkspace, padded
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Content
from xrun.platforms.binaries import Binary
from xrun.suites.base import JobContext
from xrun.suites.command.settings import CommandSuite
from xrun.suites.project.built import BuiltProject, without_stale_binaries
from xrun.suites.project.review import reviewed
from xrun.suites.project.scripts import run_script, script_environment
from xrun.suites.project.workspaces import kept_workspace, rust_for
from xrun.suites.sources import note_compiled

# This prints those of its arguments that are files outside the current folder. It compares real paths, since the path
# of the cache may go through a link.
_LEFT_ELSEWHERE = (
    'for path; do [ -f "$path" ] && case $(realpath "$path") in "$(pwd -P)"/*) ;; *) echo "$path" ;; esac; done; :'
)


def built(context: JobContext[CommandSuite]) -> AbstractContextManager[BuildWorkspace]:
    """A build is kept for the next run only if the suite is incremental. Within a run, cells can share any build."""
    suite, files = context.suite, snapshot(context.session, context.job.plan.tree)
    files = without_stale_binaries(files, context) if suite.builds else files
    is_kept = suite.builds and (suite.incremental or context.job.cell.shares_build or context.job.runs_again)
    return _kept(context, files) if is_kept else _from_scratch(context, files)


@contextmanager
def _kept(context: JobContext[CommandSuite], files: Mapping[str, Content]) -> Iterator[BuildWorkspace]:
    suite = context.suite
    with kept_workspace(context, "command", (suite.configure, suite.build), files) as (workspace, folder):
        scripts = Scripts(
            configure=partial(run_script, context, workspace, "configuring", suite.configure),
            choose=lambda: suite.build or ":",
            build=partial(run_script, context, workspace, "building"),
            lasts=suite.incremental,
        )
        with reviewed(context, workspace):
            ScriptedBuild(folder, scripts, script_environment(workspace)).run()
        note_compiled(context, workspace.source, folder.record.entries.values())
        yield workspace


@contextmanager
def _from_scratch(context: JobContext[CommandSuite], files: Mapping[str, Content]) -> Iterator[BuildWorkspace]:
    session, setup, suite, name = context.session, context.setup, context.suite, context.session.unique("command")
    # A build with `network` runs on a second machine, which shares only the store with the builder.
    root = setup.builder.store / f"{name}-{session.id}" if suite.network else setup.builder.work / name
    workspace = BuildWorkspace(padded(setup, root), setup, context.job.cell, suite, rust=rust_for(context))
    copies = {f"source/{name}": content for name, content in files.items()}
    try:
        shared = SharedFiles(session, setup.builder, workspace.root, copies)
        folder: dict[str, Content] = {"source": context.job.plan.tree.root}
        shared.put(workspace.tools() | folder | copies)
        with shared.watched():
            with reviewed(context, workspace):
                run_script(context, workspace, "configuring", suite.configure)
                run_script(context, workspace, "building", suite.build)
            yield workspace
    finally:
        with suppress(XrunError):
            setup.builder.remove(workspace.root)


def check_programs(project: BuiltProject) -> None:
    """Raise `Unavailable` if the build left a program outside its folder, or made them all without $CC or $CXX."""
    workspace, kinds = project.workspace, set(project.binaries.values())
    if not workspace.suite.builds:
        return
    linked = [call.output for call in workspace.calls() if call.links == "program"]
    outside = [path for path in linked if not path.startswith((f"{workspace.root}/", "/dev/"))]
    if outside and (left := workspace.setup.builder.run_script(_LEFT_ELSEWHERE, *outside[:200], cwd=workspace.root)):
        raise Unavailable(
            f"the build left the program {left.splitlines()[0]} outside its folder, where the cells overwrite each "
            "other's and xrun cannot ensure that it is emulated. Build inside $XRUN_SOURCE."
        )
    made = any(each.made_by_build for found in project.externals.values() for each in found) or Binary.FOREIGN in kinds
    if Binary.PROGRAM not in kinds and made and not linked:
        raise Unavailable(
            "the build made its programs without $CC or $CXX, and so without this cell's compiler and flags. "
            "If a Makefile names its own, try `make CC=$CC CXX=$CXX AR=$AR`."
        )
