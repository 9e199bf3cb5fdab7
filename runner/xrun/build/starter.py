"""Builds starter.c, with which a cross build can run the programs that it has just made."""

from dataclasses import replace

from xrun.build.eviction import mark_used
from xrun.build.workspace import STAMP
from xrun.cache import key
from xrun.machines.base import Command
from xrun.matrix.cells import Cell
from xrun.platforms.loader import LIBRARY_FLAGS, PRELOAD, STARTER, STARTER_NAME
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.setup import CellSetup

STARTER_FLAGS = (*LIBRARY_FLAGS, "-nostdlib", f'-DSTAMP="{STAMP.decode()}"')
"""The library names no C library, so it also works in tools that were unpacked together with another one."""
_BUILD_AND_TRY = f"""[ -f "$0" ] || {{ mkdir -p "${{0%/*}}" && "$@" -o "$0.$$" && mv "$0.$$" "$0"; }} || exit
{PRELOAD}=$0 sh -c 'exec sh -c :'"""


def with_starter(session: Session, cell: Cell, setup: CellSetup) -> CellSetup:
    """Give the setup the library, unless its builder starts the target's programs by itself or cannot load it."""
    if setup.build_launcher.is_direct:
        return setup
    return replace(setup, starter=session.once_for(setup.builder, _build, session, cell, setup))


def _build(session: Session, cell: Cell, setup: CellSetup) -> str:
    machine, source = setup.builder, STARTER.read_bytes()
    folder = machine.store / f"starter-{key(source, STARTER_FLAGS, setup.image_digest)[:16]}"
    native = host.native_toolchain(session, cell) if machine.is_local else None
    mark_used(session, machine, folder)
    machine.put(machine.work, {STARTER.name: source})
    compiling = [*(native.cc if native else ["cc"]), str(machine.work / STARTER.name), *STARTER_FLAGS]
    argv = ["sh", "-c", _BUILD_AND_TRY, str(folder / STARTER_NAME), *compiling]
    done = machine.run(Command(argv, env=native.env if native else {}, timeout=120, slots=0))
    return str(folder / STARTER_NAME) if done.ending.ok and not done.stderr.data else ""
