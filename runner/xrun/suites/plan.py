"""What a kind of suite must provide. The rest of xrun asks a `Plan`, and never which kind it is.

A new kind implements the four abstract methods. The others have answers that suit a project's own test programs.
What only some kinds can do is in abilities.py, and in `MakesInputs`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

from xrun.build.tree import Tree, tree_around
from xrun.matrix.cells import Cell
from xrun.matrix.model import Suite
from xrun.record.model import CaseResult
from xrun.session import Session
from xrun.suites.abilities import Placed, Stated, Studied
from xrun.suites.base import Job, JobContext, S
from xrun.suites.script import ReproScript
from xrun.tolerance import EXACT, Tolerance
from xrun.toolchains.tools import Needs

if TYPE_CHECKING:
    from xrun.jobs.coordinator import Coordinator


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

    @abstractmethod
    def cases(self, cell: Cell) -> list[str] | None:
        """The names of its cases, if they are known before it is built."""

    @abstractmethod
    def needs(self, cell: Cell) -> Needs:
        """The tools and packages that the backend must provide."""

    @abstractmethod
    def observe(self, context: JobContext[S]) -> None:
        """Build, and record each pending case as it ends."""

    @abstractmethod
    def write_script(self, script: ReproScript[S]) -> None:
        """Add the files and the shell commands that build and run one case without xrun."""

    def depends_on(self, file: str) -> bool:
        """Whether a file of the tree can change a result. The shards of a run must agree on all such files."""
        return True

    @property
    def tests_judge_themselves(self) -> bool:
        """Whether its cases have a verdict of their own, so that one which prints nothing still proves something."""
        return False

    def needs_reference(self, case: str | None) -> bool:
        """Whether a case, or with None any case, is compared with the reference cell."""
        return True

    def as_stored(self, session: Session, run_folder: Path, cases: Sequence[CaseResult]) -> Self:
        """A plan in which these cases have the inputs that they had in a stored run. It may lack the other cases."""
        return self

    def without_expect(self) -> Self:
        """A plan in which every output is compared with another cell's."""
        return self

    @property
    def stated(self) -> Stated:
        return self if isinstance(self, Stated) else Stated()

    @property
    def placed(self) -> Placed:
        return Placed()

    @property
    def studied(self) -> Studied:
        return self if isinstance(self, Studied) else Studied()

    def tolerance(self, suite: Suite, case: str, output: str) -> Tolerance:
        """`suite` is the suite with one cell's overrides."""
        return self.stated.own_tolerance(case, output) or (suite.tolerance.tolerance if suite.tolerance else EXACT)


StillFails = Callable[[Plan], list[bool]]
"""Runs the cases of a plan, and says of each whether it shows the finding that is being shrunk."""


@dataclass(frozen=True, kw_only=True, eq=False)
class MakesInputs(Plan[S], Stated):
    """A plan whose inputs xrun makes, and so can sweep, send and shrink."""

    inputs_file: Path

    @abstractmethod
    def without(self, groups: Collection[str]) -> Self: ...

    @abstractmethod
    def run_sweep(
        self, case: str, jobs: list[Job], references: list[Job], coordinator: "Coordinator"
    ) -> list[CaseResult]:
        """Run one of the sweeps in each job's cell, and judge it."""

    @abstractmethod
    def smallest_failing(self, session: Session, case: str, fails: StillFails) -> Self | None:
        """A plan with only the smallest case of the same kernel that fails too, if there is a smaller one."""

    @abstractmethod
    def simplest_failing(self, session: Session, case: str, fails: StillFails) -> tuple[Self, str]:
        """A plan with only this case, on the simplest inputs with which it fails, and a phrase on what is left."""

    @abstractmethod
    def describe_inputs(self, case: str) -> list[str]: ...
