"""Builds watcher.c, which notes how each program ends when a script starts it with no emulator."""

from pathlib import Path, PurePosixPath

from xrun.build.steps import Made, Step, building, install
from xrun.machines.base import Command
from xrun.session import Session
from xrun.toolchains.setup import CellSetup


def watcher_for(session: Session, setup: CellSetup) -> PurePosixPath | None:
    """Build the library of watcher.c. Returns None unless the cell's compiler makes one that the shell can load."""
    if setup.runner is not setup.builder or setup.launcher.prefix or setup.toolchain.runtime:
        return None
    return session.once_for((setup.runner, setup.toolchain.identity), _build, session, setup)


def _build(session: Session, setup: CellSetup) -> PurePosixPath | None:
    with building(session, setup, "watcher") as build:
        source, writes = build.generated("watcher", ".c", Path(__file__).with_name("watcher.c").read_bytes())
        argv = (*setup.toolchain.cc, "-shared", "-fPIC", "-O1", "-w", source, "-ldl")
        if not isinstance(made := build.make([Step(argv, links=True, writes=writes)])[0], Made):
            return None
        (library,) = install(session, setup, [made])
    log = setup.runner.work / session.unique("endings")
    env = {"LD_PRELOAD": str(library), "XRUN_ENDINGS": str(log), "XRUN_PROGRAMS": str(log)}
    done = setup.runner.run(Command(["sh", "-c", '(exit 7); cat "$XRUN_ENDINGS"'], env=env, timeout=30, slots=0))
    return library if "\t7\0" in done.stdout.text and not done.stderr.data else None
