"""The local backend: builds and runs on this machine, with the tools on PATH or with unpacked ones."""

import shutil
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.arch import host_arch
from xrun.backends.base import Backend, Cleaning
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.session import Session
from xrun.toolchains import debian, host
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.setup import CellSetup, Launcher, launcher_for, linkage_for, single_machine_setup
from xrun.toolchains.tools import Needs, compilers_for, qemu_names


class Local(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs, *, runs: bool = True) -> CellSetup:
        """If `runs` is False, the setup is used only to build, so no emulator is fetched."""
        toolchain = host.toolchain(session, cell.target, needs)
        env, qemu, libraries = host.with_needs(session, needs, toolchain.env), "", None
        if runs and cell.emulated and not cell.target.emulator:
            qemu, env = host.qemu(session, cell.arch, env)
        if needs.packages:
            libraries = Libraries(PurePosixPath(debian.unpacked(session, needs.packages, cell.arch.debian)), cell.arch)
        launcher = launcher_for(cell, qemu, toolchain.runtime, libraries, env) if runs else Launcher()
        toolchain, linkage = replace(toolchain, env=env), linkage_for(cell.target, needs)
        return single_machine_setup(cell, session.local, toolchain, linkage, launcher, libraries)

    def check(self, session: Session, cell: Cell) -> str:
        names, packages = missing_tools(session, cell)
        if not names:
            return ""
        if debian.can_unpack():
            how = f"The first run unpacks that into the cache, without root. Or: sudo apt-get install {packages}"
            return f"lacks {names}. {how}"
        how = f"Install that (on Debian and Ubuntu: {packages}), or start Docker and use `--backend docker`."
        raise Unavailable(f"lacks {names}. {how}")

    def clean(self, session: Session, cleaning: Cleaning) -> None:
        for folder in cleaning.killed:
            session.local.remove(PurePosixPath(folder / "work"))
            # A note about a remote folder has to stay until the ssh backend has removed that folder.
            if not any(folder.glob("remote-*.json")):
                shutil.rmtree(folder, ignore_errors=True)
                cleaning.removed["leftover run folder"] += 1


def missing_tools(session: Session, cell: Cell) -> tuple[str, str]:
    """The programs that are neither on PATH nor unpacked, and the packages that have them, as text for a message."""
    compilers, wanted = compilers_for(cell.target, host_arch()), {}
    if not host.on_path(session, cell.target):
        if not compilers.packages:
            raise Unavailable(f"{compilers.name} was not found")
        wanted[compilers.name] = compilers.packages
    if cell.emulated and not cell.target.emulator and not host.qemu_on_path(cell.arch):
        wanted[qemu_names(cell.arch)[1]] = host.QEMU_PACKAGES
    names = [name for name in wanted if not debian.is_unpacked(debian.folder_for(session.cache, wanted[name]))]
    return " and ".join(names), " ".join(package for name in names for package in wanted[name])
