"""Chooses a backend for the targets that name none.

It prefers the tools on PATH. If some are missing, it uses a container engine that can get the image. Failing that, it
uses the local backend, which unpacks the tools into the cache.
"""

from contextlib import suppress

from xrun.backends import images
from xrun.backends.base import Backend, setup_for
from xrun.backends.docker import Containers
from xrun.backends.local import Local, installable, missing_tools
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.platforms.arch import host_arch
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.emulators import user_mode_qemu
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs, compilers_for


class Auto(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        chosen = "local"
        if _lacks_tools(session, cell):
            with suppress(Unavailable):
                images.image_for(session, cell, Needs())
                chosen = "docker"
        return setup_for(session, cell.with_target(backend=chosen), needs)

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        has_engine = False
        with suppress(Unavailable):
            has_engine = _lacks_tools(session, cell) and bool(images.engine_of(session))
        if not has_engine or not (tools := missing_tools(session, cell, Needs())):
            return Local().check(session, cell, needs)
        instead = f" To do without it, install: {packages}" if (packages := installable(tools)) else ""
        how = f"A run will use the container engine: {Containers().check(session, cell, needs) or 'it has the image'}"
        return f"lacks {' and '.join(tools)}. {how.rstrip('.')}.{instead}"


def _lacks_tools(session: Session, cell: Cell) -> bool:
    """Whether the target leaves its compiler and emulator to xrun, and they are not both on PATH."""
    target, has_emulator = cell.target, not cell.emulated or user_mode_qemu(cell.target).on_path
    names_its_tools = target.emulator or target.sysroot or not compilers_for(target, host_arch()).packages
    return not names_its_tools and not (has_emulator and host.on_path(session, cell))
