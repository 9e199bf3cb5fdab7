"""What SSH hosts and guests have in common: programs are built on this machine, and run on another."""

from dataclasses import dataclass, replace
from pathlib import Path

from xrun.backends.local import Local
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.platforms.launcher import Launcher
from xrun.session import Session, once_per_session
from xrun.toolchains.borrowing import packages_for
from xrun.toolchains.libraries import Libraries, Purpose, files_to_ship, loader_in
from xrun.toolchains.setup import CellSetup, launcher_for, linkage_for
from xrun.toolchains.tools import Needs


@dataclass(frozen=True)
class SentPackages:
    """A suite's `packages` on the machine that runs it, and the linkage that follows from them."""

    linkage: str
    libraries: Libraries | None
    loader: tuple[str, ...]


def send_packages(session: Session, cell: Cell, needs: Needs, machine: Machine, *, has_runtime: bool) -> SentPackages:
    """`has_runtime` tells whether the machine is known to have the libraries that the compiler links with."""
    target, builds_there = cell.target, cell.target.build == "remote"
    if not needs.packages:
        return SentPackages(linkage_for(target, needs, elsewhere=not has_runtime), None, ())
    root = packages_for(session, cell, needs)
    # Packages that have only headers or static libraries, such as most test frameworks, are not needed to run.
    needed_to_run = loader_in(root, cell.arch) is not None
    linkage = linkage_for(target, needs if needed_to_run else replace(needs, packages=()), elsewhere=not has_runtime)
    linkage = "dynamic" if needs.runs_packages else linkage
    if needed_to_run and linkage == "static" and not builds_there:
        return SentPackages(linkage, None, ())
    purpose: Purpose = "all" if needs.runs_packages else "building" if builds_there else "running"
    libraries = Libraries(machine.work / f"libraries-{root.name[-8:]}-{purpose[0]}", cell.arch)
    _send_libraries(session, machine, root, libraries, purpose)
    return SentPackages(linkage, libraries, libraries.loader(root))


def built_here(
    session: Session, cell: Cell, local_cell: Cell, needs: Needs, machine: Machine, sent: SentPackages
) -> CellSetup:
    """The setup that builds as `local_cell` does, and runs on `machine`."""
    here = Local().set_up(session, local_cell, needs, for_elsewhere=True)
    launcher = launcher_for(cell, "", "", None, {}) if cell.target.emulator else Launcher()
    if sent.libraries:
        launcher = Launcher(tuple(launcher.argv(*sent.loader)), {"XRUN_PACKAGES": str(sent.libraries.root)})
    return replace(here, backend=cell.backend, runner=machine, linkage=sent.linkage, launcher=launcher)


@once_per_session
def _send_libraries(session: Session, machine: Machine, root: Path, there: Libraries, purpose: Purpose) -> None:
    machine.put(there.root, files_to_ship(root, purpose))
