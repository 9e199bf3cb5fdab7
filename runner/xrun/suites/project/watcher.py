"""Builds watcher.c, which notes how each program ends when a script starts it with no emulator."""

from pathlib import PurePosixPath

from xrun.build.steps import link_own
from xrun.errors import Unbuilt
from xrun.machines.base import Command
from xrun.platforms.loader import LIBRARY_FLAGS, WATCHER
from xrun.session import Session
from xrun.toolchains.setup import CellSetup


def watcher_for(session: Session, setup: CellSetup) -> PurePosixPath | None:
    """Build the library of watcher.c. Returns None unless the cell's compiler makes one that the shell can load."""
    if setup.runner is not setup.builder or not setup.launcher.is_direct or setup.toolchain.runtime:
        return None
    return session.once_for((setup.runner, setup.toolchain.identity), _build, session, setup)


def _build(session: Session, setup: CellSetup) -> PurePosixPath | None:
    try:
        library = link_own(session, setup, "watcher", WATCHER.read_bytes(), *LIBRARY_FLAGS)
    except Unbuilt:
        return None
    log = setup.runner.work / session.unique("endings")
    env = setup.launcher.preloading(library, {}) | {"XRUN_ENDINGS": str(log), "XRUN_PROGRAMS": str(log)}
    done = setup.runner.run(Command(["sh", "-c", '(exit 7); cat "$XRUN_ENDINGS"'], env=env, timeout=30, slots=0))
    return library if "\t7\0" in done.stdout.text and not done.stderr.data else None
