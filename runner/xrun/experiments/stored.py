"""A stored run together with its project: the cells and plans that it was made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from xrun.errors import Mistake
from xrun.experiments.rerunner import Rerunner, is_ok
from xrun.matrix.cells import Cell, Matrix
from xrun.matrix.secrets import WITHHELD, with_secrets
from xrun.matrix.sections import Section
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.model import CaseResult, CellResult, Results, grouped
from xrun.session import Session
from xrun.suites.kinds import load_matrix, plan_class
from xrun.suites.plan import Plan


def _moved(value: Any, old: Path, new: Path) -> Any:
    """A suite's settings, or a part of them, with every path inside `old` moved to `new`."""
    if isinstance(value, Section):
        return value.model_copy(
            update={name: _moved(getattr(value, name), old, new) for name in value.model_fields_set}
        )
    if isinstance(value, tuple):
        return tuple(_moved(each, old, new) for each in value)
    if not isinstance(value, Path) or not value.resolve().is_relative_to(old):
        return value
    if not (moved := new / value.resolve().relative_to(old)).exists():
        raise Mistake(f"{moved} does not exist")
    return moved


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    results: Results
    moved_to: Path | None = None
    """The present path of the matrix file, if the project has moved since the run."""
    checkout: tuple[Path, Path] | None = None
    """A repository, and another checkout of it that is to take its place wherever the suites name it."""

    @classmethod
    def open(cls, run: Path | None, moved_to: Path | None) -> "StoredRun":
        results = run_folder.read(run or history.latest())
        assert results.folder
        return cls(results.folder, results, moved_to)

    @cached_property
    def matrix(self) -> Matrix:
        """The matrix as the run stored it. Of the matrix file as it is now, only the secrets are used."""
        path = self.moved_to or Path(self.results.matrix)
        if not (path.is_file() if self.moved_to else path.parent.is_dir()):
            raise Mistake(f"the run's project is not at {path}. Say where its matrix file is now, with --matrix FILE.")
        text = run_folder.kept_file(self.folder, run_folder.MATRIX).read_text(errors="replace")
        if WITHHELD.search(text):
            text = with_secrets(text, load_matrix(path).hidden_values if path.is_file() else ())
        return load_matrix(path, self.results.backend, text)

    def facts(self, cell: str) -> CellResult:
        return next(each for each in self.results.cells if each.name == cell)

    def cell(self, name: str) -> Cell:
        """The cell of this name, on the backend that it had in the run."""
        cell = next((each for each in self.matrix.cells if each.name == name), None)
        if cell is None:
            raise Mistake(f"on this host, the run's matrix has no cell {name}")
        return cell.with_default_backend(next((c.backend for c in self.results.cells if c.name == name), cell.backend))

    def whole_plan(self, session: Session, suite: str) -> Plan:
        """The plan with all the cases of a suite, loaded from the project's present files with the run's seed."""
        if suite not in self.matrix.suites:
            raise Mistake(f"the run {self.folder} is damaged: its matrix has no suite '{suite}'")
        settings, folder = self.matrix.suites[suite], self.matrix.path.parent
        if self.checkout:
            settings, folder = _moved(settings, *self.checkout), _moved(folder, *self.checkout)
        return session.once(plan_class(settings).load, session, suite, settings, folder, self.results.seed)

    def rerunner(
        self, session: Session, suite: str, cases: Sequence[CaseResult], *, for_experiments: bool = False
    ) -> Rerunner:
        """A rerunner in which these cases have the inputs that the run saved. It may lack the other cases."""
        plan = self.whole_plan(session, suite).as_stored(session, self.folder, cases)
        return Rerunner(session, plan, self.matrix.reference_names, for_experiments=for_experiments)

    @cached_property
    def _in_all_cells(self) -> dict[tuple[str, str], list[CaseResult]]:
        """For each suite and case, its results in all cells."""
        return grouped(self.results.cases, lambda case: (case.suite, case.case))

    def reference_for(self, case: CaseResult) -> Cell | None:
        """The cell whose outputs this case is compared with.

        Return None if the case ran in that cell itself, or if `expect` covers all its outputs.
        """
        cells = [each.name for each in self.matrix.cells]
        if named := next((each.against for each in case.outputs if each.against in cells), None):
            return self.cell(named)
        stored = {each.cell: each for each in self._in_all_cells[case.suite, case.case]}
        references = self.matrix.references_of(case.suite)
        # A shader is compared with its C reference if it has one, and otherwise with another device.
        on_device = case.shader and all(self.facts(name).vulkan for name in stored)
        for cell in (each for each in references if each.is_vulkan == on_device):
            theirs = stored.get(cell.name)
            if theirs is None or any(not each.against for each in theirs.outputs):
                return self.cell(cell.name) if cell.name != case.cell else None
            if theirs.status.is_pass:
                return None
        return None

    def passing_cell(self, case: CaseResult) -> Cell | None:
        """A cell in which the case passes: its reference if possible, or else the one most like the failing cell."""
        passed = self.passing_cells(case)
        if (reference := self.reference_for(case)) and reference.name in (each.name for each in passed):
            return reference
        # The reference cell is left out of a run whose tests judge themselves. The case may well pass there.
        ran_in = {each.cell for each in self.results.cases if each.suite == case.suite}
        if not passed and reference and reference.name not in ran_in and not case.outputs and not case.kernel:
            return reference
        return passed[0] if passed else None

    def passing_cells(self, case: CaseResult) -> list[Cell]:
        """The cells in which the case passed, with those most like the failing cell first."""
        ours = self.facts(case.cell)

        def distance(other: CellResult) -> tuple[bool, ...]:
            return other.target != ours.target, other.arch != ours.arch, other.profile != ours.profile, other.emulated

        passed = [self.facts(each.cell) for each in self._in_all_cells[case.suite, case.case] if is_ok(each)]
        alike = [each for each in passed if bool(each.vulkan) == bool(ours.vulkan)]
        return [self.cell(each.name) for each in sorted(alike, key=distance)]
