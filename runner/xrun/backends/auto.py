"""Chooses a backend for the targets that name none.

It prefers the tools on PATH. If some are missing, it uses a container engine that can get the image. Failing that, it
uses the local backend, which unpacks the tools into the cache.
"""

from contextlib import suppress

from xrun.arch import host_arch
from xrun.backends import images
from xrun.backends.base import Backend, setup_for
from xrun.backends.local import Local, missing_tools
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs, compilers_for


class Auto(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        target, chosen = cell.target, "local"
        has_emulator = not cell.emulated or host.qemu_on_path(cell.arch)
        names_its_tools = target.emulator or target.sysroot or not compilers_for(target, host_arch()).packages
        if not names_its_tools and not (has_emulator and host.on_path(session, target)):
            with suppress(Unavailable):
                images.image_for(session, cell, Needs())
                chosen = "docker"
        return setup_for(session, cell.with_target(backend=chosen), needs)

    def check(self, session: Session, cell: Cell) -> str:
        names, packages = missing_tools(session, cell)
        with suppress(Unavailable):
            if names and images.engine_of(session):
                return f"lacks {names}. A run will use the container engine. To do without it, install: {packages}"
        return Local().check(session, cell)
