"""The local backend: builds and runs on this machine, with the tools on PATH or with unpacked ones."""

import shutil
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.backends.base import Backend, Cleaning
from xrun.errors import Unavailable
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.phrases import joined
from xrun.platforms.arch import host_arch
from xrun.platforms.languages import C
from xrun.platforms.launcher import Launcher
from xrun.session import Session
from xrun.toolchains import debian, host
from xrun.toolchains.borrowing import packages_for
from xrun.toolchains.debian import Download
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.packaged import missing_files
from xrun.toolchains.runtime import linking_with_own_loader
from xrun.toolchains.setup import CellSetup, launcher_for, linkage_for, single_machine_setup
from xrun.toolchains.tools import Needs, compilers_for


class Local(Backend):
    def set_up(self, session: Session, cell: Cell, needs: Needs, *, for_elsewhere: bool = False) -> CellSetup:
        """With `for_elsewhere`, the tests run on another machine, so an emulator is fetched only for the build."""
        runs = needs.runs_while_building or not for_elsewhere
        toolchain = host.toolchain(session, cell, needs)
        env, qemu, libraries = host.with_needs(session, cell, needs, toolchain.env), "", None
        if runs and cell.emulated and not cell.target.emulator:
            qemu, env = host.qemu(session, host.user_mode_qemu(cell.target), env)
        if needs.packages:
            root = packages_for(session, needs.packages, cell.arch, toolchain, cell.target.tools_from)
            libraries = Libraries(PurePosixPath(root), cell.arch)
        to_find = libraries
        if toolchain.loader and not for_elsewhere and not needs.runs_packages:
            toolchain, to_find = linking_with_own_loader(toolchain, libraries), None
        launcher = launcher_for(cell, qemu, toolchain.runtime, to_find, env, toolchain.loader) if runs else Launcher()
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
        if not debian.can_unpack():
            how = f"Install that (on Debian and Ubuntu: {packages}), or start" if packages else "Start"
            raise Unavailable(f"lacks {names}. {how} Docker and use `--backend docker`.")
        for each in (
            *tools.values(),
            *([Download(libraries, cell.arch.debian, cell.target.tools_from)] if libraries else []),
        ):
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
    if any(each.release for each in tools.values()):
        return ""
    return " ".join(package for each in tools.values() for package in each.packages)


def missing_tools(session: Session, cell: Cell, needs: Needs, *, runs: bool = True) -> dict[str, Download]:
    """The tools that are neither on PATH nor unpacked, by their names."""
    compilers, wanted = compilers_for(cell.target, host_arch(), needs.languages), {}
    found, qemu = host.on_path(session, cell), host.user_mode_qemu(cell.target)
    if not found and not compilers.packages:
        raise Unavailable(f"{compilers.name} was not found")
    lacking = [each for each in (C, *needs.languages) if not found or each not in found.commands]
    if lacking and compilers.packages:
        wanted[compilers.commands[lacking[0]][0]] = Download(compilers.packages, release=cell.target.tools_from)
    if runs and cell.emulated and not cell.target.emulator and not qemu.on_path:
        wanted[qemu.names[-1]] = qemu.download
    wanted |= {" and ".join(each): Download(each) for each in host.missing_packages(session, needs)}
    return {
        f"{each.release}'s {name}" if each.release else name: each
        for name, each in wanted.items()
        if not each.is_cached(session)
    }


def missing_libraries(session: Session, cell: Cell, needs: Needs) -> tuple[str, ...]:
    is_there = not needs.packages or Download(needs.packages, cell.arch.debian, cell.target.tools_from).is_cached(
        session
    )
    return () if is_there else needs.packages
