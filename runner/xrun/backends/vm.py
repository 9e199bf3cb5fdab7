"""The vm backend: builds on this machine, and runs in a guest that has Debian's own kernel for the target."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from xrun.backends.base import Backend
from xrun.backends.local import Local
from xrun.backends.remote import built_here, send_packages
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.phrases import joined
from xrun.platforms.guests import GuestKind, guest_kind
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.debian import Download
from xrun.toolchains.emulators import system_qemu
from xrun.toolchains.guest_files import folders_for
from xrun.toolchains.runtime import runtime_libraries
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs
from xrun.toolchains.trees import is_unpacked

if TYPE_CHECKING:
    from xrun.backends.guests import Guest


class VirtualMachines(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        kind = _kind_of(cell)
        runtime = runtime_libraries(session, host.toolchain(session, cell, needs), cell.platform.libc)
        guest = _guest_for(session, cell, kind, runtime)
        sent = send_packages(
            session, cell, needs, guest.machine, has_runtime=cell.platform.libc.libraries[0] in runtime
        )
        setup = built_here(session, cell, self.to_local(cell), needs, guest.machine, sent)
        return replace(setup, emulator=guest.image.emulator, traits={"kernel": guest.machine.boot.kernel})

    def to_local(self, cell: Cell) -> Cell:
        """The same cell under QEMU's user mode, which has this machine's page size."""
        expect = cell.target.expect.model_copy(update={"page_size": None})
        only_for_guests = dict.fromkeys(("page_size", "guest_memory", "jobs", "connect_timeout"))
        if cell.target.cpu:  # this machine's own QEMU may not have that model
            cell = cell.with_target(qemu_release=cell.target.qemu_from)
        return cell.with_target(backend="local", expect=expect, **only_for_guests)

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        kind = _kind_of(cell)
        qemu = system_qemu(cell.target, kind)
        folders = dict(zip((kind.kernel, "a guest's programs"), folders_for(session.cache, kind), strict=True))
        if not qemu.on_path:
            folders[qemu.names[-1]] = qemu.download.folder(session)
        if not shutil.which("ssh"):
            folders["ssh"] = host.SSH.folder(session)
        tools = Local().check(session, self.to_local(cell), needs, runs=needs.runs_while_building)
        if not (missing := [name for name, folder in folders.items() if not is_unpacked(folder)]):
            return tools
        Download(("dropbear-bin",), cell.arch.debian, kind.programs_from).require(session)
        return f"lacks {joined(missing)}. The first run unpacks that into the cache, without root. {tools}".rstrip()


def _kind_of(cell: Cell) -> GuestKind:
    if (kind := guest_kind(cell.target.arch, cell.target.page_size)) is None:
        raise Unavailable(f"Debian has no kernel for such a guest on {cell.arch.name}")
    return kind


def _guest_for(session: Session, cell: Cell, kind: GuestKind, runtime: dict[str, Path]) -> "Guest":
    """The running guest of a cell. Cells that differ only in their flags share one."""
    from xrun.backends.guests import Guest

    target = cell.target
    machine = (kind, cell.cpu, target.qemu_from, target.jobs, target.guest_memory, target.connect_timeout)
    return session.once_for((machine, *runtime.items()), Guest, session, target, kind, runtime)
