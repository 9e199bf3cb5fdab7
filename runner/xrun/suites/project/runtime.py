"""Lets a program run on another host, although it could not be linked statically.

That happens when it uses one of the project's own shared libraries. If the host's C library will not do, the program
gets the one that it was linked against, as a static program would.
"""

from functools import partial
from pathlib import Path, PurePosixPath

from xrun.machines.base import Command
from xrun.platforms.launcher import Launcher
from xrun.platforms.loader import Loader
from xrun.suites.base import JobContext
from xrun.toolchains.runtime import compiler_file


def launcher_with_runtime(context: JobContext, programs: list[Path], libraries: list[Path], sample: str) -> Launcher:
    """The launcher for these dynamically linked programs. `sample` is the path of one of them on the runner."""
    setup, usual = context.setup, context.launcher
    loader = context.job.cell.platform.binaries.dynamic_section(programs[0]).loader
    if setup.runner.run(Command(usual.argv(loader, "--list", sample), env=usual.env, timeout=60)).ending.ok:
        return usual
    files = compiler_libraries(context, [*programs, *libraries], libraries)
    if own_loader := _library(context, set(), name := PurePosixPath(loader).name):
        files[name] = own_loader
    folder = context.session.once_for((setup.runner, *sorted(files.items())), _send, context, files)
    return Launcher(tuple(usual.argv(*Loader(str(folder / name), (str(folder),)).command)), usual.env)


def compiler_libraries(context: JobContext, binaries: list[Path], libraries: list[Path]) -> dict[str, Path]:
    """By name, the toolchain's libraries that the binaries need, directly or not. `libraries` are the project's own."""
    reader = context.job.cell.platform.binaries
    return reader.needed_by(
        binaries, partial(_library, context, {reader.library_stem(path.name) for path in libraries})
    )


def _library(context: JobContext, own: set[str], name: str) -> Path | None:
    if context.job.cell.platform.binaries.library_stem(name) in own:
        return None
    path = compiler_file(context.session, context.setup.builder, context.setup.toolchain, name)
    return path.resolve() if path and path.is_file() else None


def _send(context: JobContext, files: dict[str, Path]) -> PurePosixPath:
    folder = context.setup.runner.work / context.session.unique("runtime")
    context.setup.runner.put(folder, files)
    return folder
