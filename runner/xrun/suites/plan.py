"""What a kind of suite must provide. The rest of xrun asks a `Plan`, and never which kind it is.

A new kind implements the four abstract methods. The others have answers that suit a project's own test programs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

from xrun.build.probing import probe
from xrun.build.tree import Tree, tree_around
from xrun.matrix.cells import Cell
from xrun.matrix.model import Suite
from xrun.record.model import CaseResult, CellResult
from xrun.session import Session
from xrun.suites.base import Job, JobContext, S
from xrun.suites.script import ReproScript
from xrun.tolerance import EXACT, Tolerance
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs

if TYPE_CHECKING:
    from xrun.jobs.coordinator import Coordinator

StillFails = Callable[["Plan"], list[bool]]
"""Runs the cases of a plan, and says of each whether it shows the finding that is being shrunk."""


def source_folder(main: Path, matrix_folder: Path) -> Path:
    """The default `source` of a suite that lives in the folder `main`."""
    return matrix_folder if main.is_relative_to(matrix_folder) else main


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(ABC, Generic[S]):
    """A suite that is ready to run in any cell. It must survive pickling, to be sent to a cluster's workers."""

    name: str
    suite: S
    tree: Tree
    has_sub_tests: bool = False
    """Whether some of its tests may turn out to consist of sub-tests, which are called TEST/SUBTEST."""

    makes_inputs: ClassVar[bool] = False
    """Whether xrun makes the inputs of its cases, and so can save and shrink them."""
    cases_have_own_flags: ClassVar[bool] = False
    """Whether a case may be optimised although the cell's flags do not ask for that."""

    @classmethod
    def load(cls, session: Session, name: str, suite: Any, matrix_folder: Path, seed: int) -> "Plan":
        """Read what the suite needs from this machine. A fault in that raises `Mistake`. `suite` is an `S`."""
        return cls(name=name, suite=suite, tree=tree_around(suite.source or matrix_folder, suite.files))

    @property
    def project_folder(self) -> Path:
        """The folder of the code under test. Reports name the commit of the repository that holds it."""
        return self.tree.root / self.tree.base

    # Running

    @abstractmethod
    def cases(self, cell: Cell) -> list[str] | None:
        """The names of its cases, if they are known before it is built."""

    @abstractmethod
    def needs(self, cell: Cell) -> Needs:
        """The tools and packages that the backend must provide."""

    @abstractmethod
    def observe(self, context: JobContext[S]) -> None:
        """Build, and record each pending case as it ends."""

    def probe(self, session: Session, cell: Cell, setup: CellSetup) -> CellResult:
        """Find out what a cell really is, before any case runs in it. By default, that describes the CPU."""
        return probe(session, cell, setup)

    def for_cells(self, cells: Sequence[Cell]) -> Self:
        """The plan without the cases that none of these cells can test."""
        return self

    def runs(self, job: Job, case: str) -> bool:
        """Whether a case is one for this job's cell. If not, the cell has no result for it, not even `skipped`."""
        return True

    def is_shader(self, case: str) -> bool:
        return False

    def left_out(self, cells: Sequence[Cell]) -> tuple[list[str], str]:
        """The user's own kernels that `for_cells` leaves out, and why."""
        return [], ""

    def group(self, case: str) -> str:
        """The kernel that a case belongs to. Reports show the cases of one kernel together."""
        return ""

    def groups_with_paths(self) -> list[str]:
        """The kernels that report which code path they took, for a target's `expect.paths`."""
        return []

    def sweeps(self) -> list[str]:
        """The further cases that only `--exhaustive` runs."""
        return []

    def run_sweep(
        self, case: str, jobs: list[Job], references: list[Job], coordinator: "Coordinator"
    ) -> list[CaseResult]:
        """Run one of the sweeps in each job's cell, and judge it."""
        raise NotImplementedError

    def packed(self) -> bytes:
        """What a worker on another computer needs beside the plan and its tree."""
        return b""

    def unpacked(self, session: Session, data: bytes) -> Self:
        return self

    def depends_on(self, file: str) -> bool:
        """Whether a file of the tree can change a result. The shards of a run must agree on all such files."""
        return True

    # Judging

    @property
    def tests_judge_themselves(self) -> bool:
        """Whether its cases have a verdict of their own, so that one which prints nothing still proves something."""
        return False

    def needs_reference(self, case: str | None) -> bool:
        """Whether a case, or with None any case, is compared with the reference cell."""
        return True

    def may_be_reference(self, cell: Cell, case: str | None) -> bool:
        """Whether a case can be compared with its result in this cell, which is one of `Matrix.references_of`."""
        return True

    def expected(self, case: str, output: str) -> str | None:
        """The digest of the values that the suite itself expects."""
        return None

    def own_tolerance(self, case: str, output: str) -> Tolerance | None:
        return None

    def tolerance(self, suite: Suite, case: str, output: str) -> Tolerance:
        """`suite` is the suite with one cell's overrides."""
        return self.own_tolerance(case, output) or (suite.tolerance.tolerance if suite.tolerance else EXACT)

    def inputs(self, case: str) -> dict[str, tuple[str, bytes]]:
        """By argument, its type and a `.npy` file. They are saved with a finding."""
        return {}

    # Explaining and reproducing

    @abstractmethod
    def write_script(self, script: ReproScript[S]) -> None:
        """Add the files and the shell commands that build and run one case without xrun."""

    @property
    def why_not_rebuilt(self) -> str:
        """Why `explain` cannot build the code under test in another way. It is empty if it can."""
        return ""

    def with_saved_inputs(self, session: Session, run_folder: Path, cases: Sequence[CaseResult]) -> Self:
        """A plan in which these cases have the inputs that they had in a stored run. It may lack the other cases."""
        return self

    def without_expect(self) -> Self:
        """A plan in which every output is compared with another cell's."""
        return self

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        """The files behind a case that `explain` can give a flag one by one, to find which of them needs it."""
        return []

    def is_quick_to_debug(self, *, rebuilds: bool) -> bool:
        """Whether a backtrace takes about a second. `rebuilds` says that the cell must first be built again with -g."""
        return False

    def entry_function(self, job: Job, case: str) -> str:
        """Where the code under test starts, for a breakpoint."""
        return "main"

    # Shrinking, for a plan that `makes_inputs`

    def smallest_failing(self, session: Session, case: str, fails: StillFails) -> Self | None:
        """A plan with only the smallest case of the same kernel that fails too, if there is a smaller one."""
        return None

    def simplest_failing(self, session: Session, case: str, fails: StillFails) -> tuple[Self, str]:
        """A plan with only this case, on the simplest inputs with which it fails, and a phrase on what is left."""
        raise NotImplementedError

    def describe_inputs(self, case: str) -> list[str]:
        return []
