"""A stored run together with its project: the cells and plans that it was made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xrun.errors import Mistake
from xrun.matrix.cells import Cell, Matrix
from xrun.matrix.load import load_matrix
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.model import CaseResult, CellResult, Results, Status
from xrun.registry import plan_class
from xrun.session import Session
from xrun.suites.plan import Plan


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    results: Results
    moved_to: Path | None = None
    """Where the matrix file is now, if not where it was."""

    @classmethod
    def open(cls, run: Path | None, moved_to: Path | None) -> "StoredRun":
        results = run_folder.read(run or history.latest())
        assert results.folder
        return cls(results.folder, results, moved_to)

    @cached_property
    def matrix(self) -> Matrix:
        """As the run saw it, whatever has become of the file since."""
        path = self.moved_to or Path(self.results.matrix)
        if not (path.is_file() if self.moved_to else path.parent.is_dir()):
            raise Mistake(f"the run's project is not at {path}. Say where its matrix file is now, with --matrix FILE.")
        text = run_folder.kept_file(self.folder, run_folder.MATRIX).read_text(errors="replace")
        return load_matrix(path, self.results.backend, text)

    def facts(self, cell: str) -> CellResult:
        return next(each for each in self.results.cells if each.name == cell)

    def cell(self, name: str) -> Cell:
        """On the backend that it had in the run."""
        cell = next((each for each in self.matrix.cells if each.name == name), None)
        if cell is None:
            raise Mistake(f"on this host, the run's matrix has no cell {name}")
        return cell.with_default_backend(next((c.backend for c in self.results.cells if c.name == name), cell.backend))

    def whole_plan(self, session: Session, suite: str) -> Plan:
        if suite not in self.matrix.suites:
            raise Mistake(f"the run {self.folder} is damaged: its matrix has no suite '{suite}'")
        settings = self.matrix.suites[suite]
        return session.once(
            plan_class(settings).load, session, suite, settings, self.matrix.path.parent, self.results.seed
        )

    def plan(self, session: Session, suite: str, cases: Sequence[CaseResult]) -> Plan:
        """A plan in which these cases have the inputs that the run saved. It may lack the other cases."""
        return self.whole_plan(session, suite).with_saved_inputs(session, self.folder, cases)

    @cached_property
    def _across(self) -> dict[tuple[str, str], list[CaseResult]]:
        across: dict[tuple[str, str], list[CaseResult]] = {}
        for case in self.results.cases:
            across.setdefault((case.suite, case.case), []).append(case)
        return across

    def reference_for(self, case: CaseResult) -> Cell | None:
        """The cell whose outputs this case is held against, unless it is that cell or `expect` says it all."""
        if named := next((each.against for each in case.outputs if each.against not in ("", "expect")), None):
            return self.cell(named)
        stored = {each.cell: each for each in self._across[case.suite, case.case]}
        for cell in self.matrix.references_of(case.suite):
            theirs = stored.get(cell.name)
            if theirs is None or any(not each.against for each in theirs.outputs):
                return self.cell(cell.name) if cell.name != case.cell else None
            if theirs.status.is_pass:
                return None
        return None

    def passing_cell(self, case: CaseResult) -> Cell | None:
        """A cell to set against a finding: its reference, else the most alike of those where the case passes."""
        passed = [
            self.facts(each.cell)
            for each in self._across[case.suite, case.case]
            if each.status.is_pass or each.status is Status.REFERENCE
        ]
        if (reference := self.reference_for(case)) and reference.name in (each.name for each in passed):
            return reference
        ours = self.facts(case.cell)
        passed.sort(key=lambda each: (each.target != ours.target, each.profile != ours.profile, each.emulated))
        return self.cell(passed[0].name) if passed else None
