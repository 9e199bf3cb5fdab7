"""What only some kinds of suite can do. A plan inherits those classes that it overrides.

The answers here are those for a kind that cannot.
"""

from collections.abc import Sequence

from xrun.build.probing import probe
from xrun.matrix.cells import Cell
from xrun.record.model import CellResult
from xrun.session import Session
from xrun.suites.base import Job
from xrun.tolerance import Tolerance
from xrun.toolchains.setup import CellSetup


class Stated:
    """What a suite says about its cases before they run."""

    def group(self, case: str) -> str:
        """The kernel that a case belongs to. Reports show the cases of one kernel together."""
        return ""

    def groups_with_paths(self) -> list[str]:
        """The kernels that report which code path they took, for a target's `expect.paths`."""
        return []

    def sweeps(self) -> list[str]:
        """The further cases that only `--exhaustive` runs."""
        return []

    def expected(self, case: str, output: str) -> str | None:
        """The digest of the values that the suite itself expects."""
        return None

    def own_tolerance(self, case: str, output: str) -> Tolerance | None:
        return None

    def inputs(self, case: str) -> dict[str, tuple[str, bytes]]:
        """By argument, its type and a `.npy` file. They are saved with a finding."""
        return {}


class Placed:
    """Which cases go with which cells. By default, every case runs on every cell's CPU."""

    def probe(self, session: Session, cell: Cell, setup: CellSetup) -> CellResult:
        """Find out what a cell really is, before any case runs in it."""
        return probe(session, cell, setup)

    def runs(self, job: Job, case: str) -> bool:
        """Whether a case is one for this job's cell. If not, the cell has no result for it, not even `skipped`."""
        return True

    def is_on_device(self, case: str) -> bool:
        return False

    def left_out(self, cells: Sequence[Cell]) -> tuple[list[str], str]:
        """The kernels that none of these cells can test, and why. There is no reason if nobody need be told."""
        return [], ""

    def may_be_reference(self, cell: Cell, case: str | None) -> bool:
        """Whether a case can be compared with its result in this cell, which is one of `Matrix.references_of`."""
        return True


class Studied:
    """What `explain` and GDB need to know of the code under test."""

    @property
    def why_not_rebuilt(self) -> str:
        """Why the code cannot be built in another way. It is empty if it can."""
        return ""

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        """The files behind a case that can get a flag one by one, to find which of them needs it."""
        return []

    def is_quick_to_debug(self, *, rebuilds: bool) -> bool:
        """Whether a backtrace takes about a second. `rebuilds` says that the cell must first be built again with -g."""
        return False

    def entry_function(self, job: Job, case: str) -> str:
        """Where the code under test starts, for a breakpoint."""
        return "main"
