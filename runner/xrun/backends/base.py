"""What a backend must provide, and the class of each backend that a target can name."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from xrun.build.starter import with_starter
from xrun.matrix.cells import Cell
from xrun.session import Session
from xrun.toolchains.python import with_python
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs

CLASSES = {
    "auto": "xrun.backends.auto:Auto",
    "local": "xrun.backends.local:Local",
    "docker": "xrun.backends.docker:Containers",
    "ssh": "xrun.backends.ssh:Ssh",
    "vm": "xrun.backends.vm:VirtualMachines",
}
"""They are imported on first use, since the libraries for Docker and SSH are slow to load."""


@dataclass(kw_only=True)
class Cleaning:
    """What `xrun clean` asks of each backend, and what they have done so far."""

    alive: set[str]
    """The ids of the sessions that are still going. Nothing of theirs may be removed."""
    killed: list[Path]
    """The folders of the sessions that are no longer running, and did not clean up after themselves."""
    caches: bool
    """Whether to remove kept builds too."""
    everything: bool
    """Whether `--all` was given, which also removes images and forgets hosts that cannot be reached."""
    removed: Counter[str] = field(default_factory=Counter)
    """How many things of each kind were removed. The keys are singular nouns, such as "container"."""
    problems: list[str] = field(default_factory=list)


class Backend(Protocol):
    """A backend has no state of its own. It keeps what it opens in the session, through `Session.once`."""

    is_offline: bool = False
    """Whether a build has no network, unless its suite asks for it."""
    has_own_tools: bool = False
    """Whether it brings the compilers and build tools, so that those of this machine do not matter."""
    reconnects: bool = False
    """Whether a job is worth trying again after its machine was lost."""

    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        """Get the machines and tools ready, or raise `Unavailable`. The result must not depend on the profile."""

    def to_local(self, cell: Cell) -> Cell:
        """The same cell on the local backend, without the keys that only this backend understands."""
        return cell.with_target(backend="local")

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        """For `xrun doctor`: what a first run will fetch, or "" if nothing. It fetches only lists of packages.

        Raises `Unavailable` if something is missing that a run cannot get.
        """
        return ""

    def clean(self, session: Session, cleaning: Cleaning) -> None:
        """For `xrun clean`: remove what this backend has left behind."""
        return


@cache
def backend_named(name: str) -> Backend:
    backend: Backend = resolve_name(CLASSES[name])()
    return backend


def backend_of(cell: Cell) -> Backend:
    return backend_named(cell.backend)


def as_needed(session: Session, cell: Cell, needs: Needs) -> Cell:
    """The cell with the release that a suite needs."""
    return with_python(session, cell, needs.python, in_image=cell.backend == "docker")


def setup_for(session: Session, cell: Cell, needs: Needs) -> CellSetup:
    """Set up a cell with its backend. This happens once for each target, and all its profiles share the result."""
    cell = as_needed(session, cell, needs)
    return session.once_for((cell.target, cell.docker, needs), _set_up, session, cell, needs)


def _set_up(session: Session, cell: Cell, needs: Needs) -> CellSetup:
    setup = backend_of(cell).set_up(session, cell, needs)
    return with_starter(session, cell, setup) if needs.runs_while_building else setup


def on_this_machine(cell: Cell) -> Cell:
    """Move a remote cell to the local backend. Other cells, including those in containers, are returned unchanged."""
    return backend_of(cell).to_local(cell) if cell.is_remote else cell


def is_plainly_local(cell: Cell) -> bool:
    """Whether a cell's programs are plain processes on this machine, so that its GDB and its terminal can be used."""
    return not cell.is_remote and not backend_of(cell).has_own_tools
