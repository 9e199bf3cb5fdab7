"""The local backend: builds and runs on this machine, with the tools on PATH or with unpacked ones."""

import shutil
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.backends.base import Backend, Cleaning
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.phrases import joined
from xrun.platforms.languages import C
from xrun.platforms.launcher import Launcher
from xrun.session import Session
from xrun.toolchains import host
from xrun.toolchains.borrowing import download_for, packages_for
from xrun.toolchains.debian import Download
from xrun.toolchains.emulators import user_mode_qemu
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.packaged import missing_files
from xrun.toolchains.runtime import linking_with_own_loader
from xrun.toolchains.setup import CellSetup, launcher_for, linkage_for, single_machine_setup
from xrun.toolchains.sysroots import libc_download
from xrun.toolchains.tools import Needs


class Local(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs, *, for_elsewhere: bool = False) -> CellSetup:
        """With `for_elsewhere`, the tests run on another machine, so an emulator is fetched only for the build."""
        runs = needs.runs_while_building or not for_elsewhere
        toolchain = host.toolchain(session, cell, needs)
        env, qemu, libraries = host.with_needs(session, cell, needs, toolchain.env), "", None
        if runs and cell.emulated and not cell.target.emulator:
            qemu, env = user_mode_qemu(cell.target).find(session, env)
        if needs.packages:
            libraries = Libraries(PurePosixPath(packages_for(session, cell, needs)), cell.arch)
        to_find = libraries
        if toolchain.loader and not for_elsewhere and not needs.runs_packages:
            toolchain, to_find = linking_with_own_loader(toolchain, libraries), None
        launcher = launcher_for(cell, qemu, toolchain.runtime, to_find, env, toolchain.loader, toolchain.own_folders)
        launcher = launcher if runs else Launcher()
        toolchain, linkage = replace(toolchain, env=env), linkage_for(cell.target, needs)
        return single_machine_setup(cell, session.local, toolchain, linkage, launcher, libraries)

    def check(
        self, session: Session, cell: Cell, needs: Needs, *, runner: Machine | None = None, runs: bool = True
    ) -> str:
        """`runner` is the machine that runs the programs, if that is another. Without `runs`, no QEMU is needed."""
        tools, libraries = missing_tools(session, cell, needs, runs=runs), missing_libraries(session, cell, needs)
        files = missing_files(session, needs.files, cell, session.local, runner or session.local)
        tools |= {PurePosixPath(each.name).name: Download((each.package,)) for each in files}
        if not tools and not libraries:
            return ""
        names = joined([*tools, *(f"{name} for {cell.arch.name}" for name in libraries)], most=20)
        packages = installable(tools) if not libraries else ""
        for each in (*tools.values(), *([download_for(session, cell, needs)] if libraries else [])):
            each.require(session)
        instead = f" Or: sudo apt-get install {packages}" if packages else ""
        return f"lacks {names}. The first run unpacks that into the cache, without root.{instead}"

    def clean(self, session: Session, cleaning: Cleaning) -> None:
        for folder in cleaning.killed:
            session.local.remove(PurePosixPath(folder / "work"))
            # A note about a remote folder has to stay until the ssh backend has removed that folder.
            if not any(folder.glob("remote-*.json")):
                shutil.rmtree(folder, ignore_errors=True)
                cleaning.removed["leftover run folder"] += 1


def installable(tools: dict[str, Download]) -> str:
    """The packages to install in place of unpacking these tools. It is empty if one must be of a certain release."""
    if any(each.source or each.arch != "host" for each in tools.values()):
        return ""
    return " ".join(package for each in tools.values() for package in each.packages)


def missing_tools(session: Session, cell: Cell, needs: Needs, *, runs: bool = True) -> dict[str, Download]:
    """The tools that are neither on PATH nor unpacked, by their names."""
    (compilers, download), qemu = host.compilers_to_unpack(session, cell, needs), user_mode_qemu(cell.target)
    wanted: dict[str, Download] = {}
    if download:
        found = host.on_path(session, cell)
        lacking = next((each for each in (C, *needs.languages) if not found or each not in found.commands), C)
        wanted[compilers.commands[lacking][0]] = download
    if runs and cell.emulated and not cell.target.emulator and not qemu.installed(session):
        wanted[qemu.names[-1]] = qemu.download
    if not cell.platform.is_debians:
        wanted[cell.target.libc] = libc_download(cell.platform, host.tools_release(session, cell, needs))
    wanted |= {" and ".join(each.packages): each for each in host.missing_packages(session, needs)}
    return {
        f"{each.source}'s {name}" if each.source else name: each
        for name, each in wanted.items()
        if not each.is_cached(session)
    }


def missing_libraries(session: Session, cell: Cell, needs: Needs) -> tuple[str, ...]:
    return () if not needs.packages or download_for(session, cell, needs).is_cached(session) else needs.packages
