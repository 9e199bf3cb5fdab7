"""Lets a program run on another host, although it could not be linked statically.

That happens when it uses one of the project's own shared libraries. If the host's C library will not do, the program
gets the one that it was linked against, as a static program would.
"""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from xrun.machines.base import Command, Content
from xrun.platforms.elf import dynamic_section
from xrun.suites.base import JobContext
from xrun.toolchains.setup import Launcher
from xrun.toolchains.tools import first_line


def launcher_with_runtime(context: JobContext, programs: list[Path], libraries: list[Path], sample: str) -> Launcher:
    """The launcher for these dynamically linked programs. `sample` is the path of one of them on the runner."""
    setup, usual = context.setup, context.launcher
    loader = dynamic_section(programs[0]).loader
    if setup.runner.run(Command([*usual.prefix, loader, "--list", sample], env=usual.env, timeout=60)).ending.ok:
        return usual
    files = compiler_libraries(context, [*programs, *libraries], libraries, PurePosixPath(loader).name)
    folder = context.session.once_for((setup.runner, *sorted(files.items())), _send, context, files)
    return Launcher((*usual.prefix, str(folder / PurePosixPath(loader).name), "--library-path", str(folder)), usual.env)


def compiler_libraries(
    context: JobContext, binaries: list[Path], libraries: list[Path], *more: str
) -> dict[str, Content]:
    """By name, the toolchain's libraries that the binaries need, directly or not. `libraries` are the project's own."""
    setup, own = context.setup, {path.name.partition(".so")[0] for path in libraries}
    waiting = {*more, *needed_libraries(binaries)}
    files: dict[str, Content] = {}
    seen: set[str] = set()
    while waiting := {name for name in waiting - seen if name.partition(".so")[0] not in own}:
        seen |= waiting
        paths = {name: context.session.once_for((setup.toolchain, name), _library, context, name) for name in waiting}
        found = {name: path for name, path in paths.items() if path}
        files |= found
        waiting = needed_libraries(found.values())
    return files


def _library(context: JobContext, name: str) -> Path | None:
    toolchain = context.setup.toolchain
    path = Path(first_line(context.setup.builder, [*toolchain.cc, f"-print-file-name={name}"], toolchain.env))
    return path.resolve() if path.is_absolute() and path.is_file() else None


def _send(context: JobContext, files: dict[str, Content]) -> PurePosixPath:
    folder = context.setup.runner.work / context.session.unique("runtime")
    context.setup.runner.put(folder, files)
    return folder


def needed_libraries(paths: Iterable[Path]) -> set[str]:
    return {name for path in paths for name in dynamic_section(path).needed}
