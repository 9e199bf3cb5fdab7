"""The vm backend: builds on this machine, and runs in a guest that has Debian's own kernel for the target."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from xrun.backends.base import Backend
from xrun.backends.local import Local
from xrun.backends.remote import built_here, send_packages
from xrun.errors import Unavailable
from xrun.guest_kinds import GuestKind, guest_kind
from xrun.machines.base import Content, Machine
from xrun.matrix.cells import Cell
from xrun.phrases import joined
from xrun.releases import HOST
from xrun.session import Session, once_per_session
from xrun.toolchains import debian, host
from xrun.toolchains.elf import dynamic_section, needed_by
from xrun.toolchains.guest_files import folders_for
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs, Toolchain, first_line

if TYPE_CHECKING:
    from xrun.backends.guests import Guest

_RUNTIME = (
    *("libc.so.6", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libgcc_s.so.1"),
    *("libstdc++.so", "libgomp.so", "libatomic.so", "libgfortran.so", "libasan.so", "libubsan.so", "libtsan.so"),
)
"""The libraries that a compiler may link a program with. Those that it does not have are left out."""


class VirtualMachines(Backend):
    is_remote = True
    is_guest = True

    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        guest = guest_of(session, cell)
        sent = send_packages(session, cell, needs, guest.machine)
        setup = built_here(session, cell, self.to_local(cell), needs, guest.machine, sent)
        if setup.linkage == "dynamic" and not sent.loader:
            loader = _send_runtime(session, guest.machine, setup.toolchain)
            setup = replace(setup, launcher=replace(setup.launcher, prefix=loader))
        return replace(setup, emulator=guest.image.emulator, traits={"kernel": guest.machine.boot.kernel})

    def is_emulated(self, cell: Cell) -> bool:
        return True

    def to_local(self, cell: Cell) -> Cell:
        """The same cell under QEMU's user mode, which has this machine's page size."""
        expect = cell.target.expect.model_copy(update={"page_size": None})
        only_for_guests = dict.fromkeys(("page_size", "guest_memory", "jobs", "connect_timeout"))
        if cell.target.cpu:  # this machine's own QEMU may not have that model
            cell = cell.with_target(qemu_release=cell.target.qemu_from or HOST)
        return cell.with_target(backend="local", expect=expect, **only_for_guests)

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        kind = _kind_of(cell)
        qemu = host.system_qemu(cell.target, kind)
        folders = dict(zip((kind.kernel, "a guest's programs"), folders_for(session.cache, kind), strict=True))
        if not qemu.on_path:
            folders[qemu.names[-1]] = debian.folder_for(session.cache, qemu.packages, release=qemu.release)
        tools = Local().check(session, self.to_local(cell), needs, runs=needs.runs_while_building)
        if not (missing := [name for name, folder in folders.items() if not debian.is_unpacked(folder)]):
            return tools
        debian.require_available(session, session.local, ("dropbear-bin",), cell.arch.debian, kind.programs_from)
        return f"lacks {joined(missing)}. The first run unpacks that into the cache, without root. {tools}".rstrip()


def _kind_of(cell: Cell) -> GuestKind:
    if not debian.can_unpack():
        raise Unavailable("`backend: vm` needs a Debian-family host, whose apt fetches the guest's kernel")
    if (kind := guest_kind(cell.target.arch, cell.target.page_size)) is None:
        raise Unavailable(f"Debian has no kernel for such a guest on {cell.arch.name}")
    return kind


def guest_of(session: Session, cell: Cell) -> "Guest":
    """The running guest of a cell. Cells that differ only in how their programs are built share one."""
    from xrun.backends.guests import Guest

    target, kind = cell.target, _kind_of(cell)
    machine = (kind, cell.cpu, target.qemu_from, target.jobs, target.guest_memory, target.connect_timeout)
    return session.once_for(machine, Guest, session, target, kind)


@once_per_session
def _send_runtime(session: Session, machine: Machine, toolchain: Toolchain) -> tuple[str, ...]:
    """Send the libraries that programs are linked with, and return the command prefix that runs one with them.

    The guest's own C library is only for its shell, and may be older than the compiler's.
    """
    files: dict[str, Content] = {}
    for name in _RUNTIME:
        path = Path(first_line(session.local, [*toolchain.cc, f"-print-file-name={name}"], toolchain.env))
        if path.is_absolute() and path.is_file():
            path = path.resolve()
            files |= {dynamic_section(path).soname: path, **needed_by([path], [str(path.parent)])}
    if not (loader := next((name for name in files if name.startswith("ld")), None)):
        raise Unavailable(f"{toolchain.cc[0]} has no shared C library, which `linkage: dynamic` needs")
    folder = machine.work / session.unique("runtime")
    machine.put(folder, files)
    return (str(folder / loader), "--library-path", str(folder))
