"""Runs a bundle's script, before xrun says anything about it."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from posixpath import normpath

from xrun.build.activity import Activity
from xrun.build.tracing import read_trace, tracer_on
from xrun.errors import XrunError
from xrun.machines.base import Command, Content, Finished, Link
from xrun.machines.processes import FUNCTIONS
from xrun.matrix.cells import DEFAULT_MEMORY
from xrun.repro.bundle import SCRIPT, actual_variables
from xrun.suites.script import ReproScript


def try_bundle(script: ReproScript, folder: Path) -> str:
    """Run the bundle's script in a copy. Return why it did not reproduce the finding, or "" if it did."""
    try:
        done, _ = _run_in_copy(script, _written(script, folder))
    except XrunError as error:
        return str(error)
    if done.ending.code is None:
        return f"it {done.ending}"
    return "" if done.ending.code == 1 else done.stdout.text.strip().rpartition("\n")[2] or done.error_summary


def left_out_and_read(script: ReproScript, folder: Path, all_files: Mapping[str, Content]) -> list[str] | None:
    """The files that were left out of the bundle, and that its script reads or looks for. None if that is unknown.

    A case that lacks its data may fail just as the finding does, so the script's own word would not be enough.
    """
    session, builder = script.context.session, script.context.setup.builder
    if not script.left_out or not (tracer := tracer_on(session, builder)):
        return None if script.left_out else []

    def traced(files: Mapping[str, Content], paths_of: Callable[[Activity], set[str]]) -> set[str]:
        log = builder.work / session.unique("trace")
        _, copy = _run_in_copy(script, files, lambda argv: tracer.around(argv, log))
        # The script copies `source` first, and builds and tests in that copy.
        in_copy = re.compile(rf"/{copy.name}/work\.\w+/source/(.*)", re.DOTALL)
        paths = paths_of(read_trace(builder, log).whole(str(copy)))
        return {found[1] for path in paths if (found := in_copy.search(normpath(path)))} & script.left_out.keys()

    written = _written(script, folder)
    left_out = {f"source/{name}": all_files[f"source/{name}"] for name in script.left_out}
    return sorted(traced(written | left_out, lambda seen: seen.read) or traced(written, lambda seen: seen.missed))


def _written(script: ReproScript, folder: Path) -> dict[str, Content]:
    names = (name for name in (*script.files, SCRIPT, FUNCTIONS.name) if (folder / name).exists())
    return {name: each if isinstance(each := script.files.get(name), Link) else folder / name for name in names}


def _run_in_copy(
    script: ReproScript, files: Mapping[str, Content], traced: Callable[[Sequence[str]], list[str]] = list
) -> tuple[Finished, PurePosixPath]:
    context = script.context
    setup, limit = context.setup, context.suite.build_timeout + context.job.cell.timeout(context.suite)
    copy = setup.builder.work / context.session.unique("bundle")
    env = {**setup.toolchain.env, **setup.build_launcher.env, **actual_variables(script), **script.passed}
    env |= {"QEMU": "true"} if "RUN" in env else {}
    setup.builder.put(copy, files)
    setup.builder.put(copy / "source", {})
    # Allow more than the case's limit, since the script also compiles, and may enforce that limit itself.
    memory = context.memory_limit + DEFAULT_MEMORY
    return setup.builder.run(Command(traced(["sh", SCRIPT]), copy, env, limit, memory=memory)), copy
