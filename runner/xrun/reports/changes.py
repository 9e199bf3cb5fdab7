"""What changed from one run to another, and which changes are regressions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from xrun.compare.symptoms import of_complaints
from xrun.phrases import plural
from xrun.record.comparisons import is_comparison
from xrun.record.coverage import read_measurement
from xrun.record.folder import MEASUREMENT
from xrun.record.known import names_whole_program
from xrun.record.model import WHOLE_SUITE, CaseResult, OutputResult, Results, Status, Verdict
from xrun.record.verdict import why_undecided
from xrun.reports import wording
from xrun.reports.lost_coverage import lost_coverage
from xrun.reports.tables import probes
from xrun.reports.wording import status_word
from xrun.tolerance import describe

KINDS = {
    "new-finding": ("New findings", True),
    "new-error": ("New errors", True),
    "gone": ("Gone", True),
    "worse": ("Findings whose error grew", True),
    "other-failure": ("Findings that fail in another way", True),
    "uncovered": ("No longer covered", True),
    "mended": ("Fixed", False),
    "excused": ("Now excused by a known entry", False),
    "other-output": ("Findings with other output", False),
    "grew": ("Errors that grew, still within tolerance", False),
    "bits": ("Other bits, still passing", False),
    "tolerance": ("Other tolerance or reference", False),
    "path": ("Other code path", False),
    "added": ("Added", False),
}
"""Each kind of change, with its title and whether it is a regression. The keys are part of `--json` output."""

_ERRORS = {"max_ulp": "ULP", "max_abs": "abs", "mismatched": "mismatches", "nonfinite": "NaN or infinity"}


@dataclass(frozen=True, slots=True)
class Change:
    """`suite` and `case` are empty where a whole cell came or went. For code, `case` is the file and stands alone."""

    kind: str
    cell: str
    suite: str
    case: str
    detail: str

    @property
    def regression(self) -> bool:
        return KINDS[self.kind][1]


@dataclass(frozen=True, slots=True)
class ToolChange:
    cell: str
    what: str
    old: str
    new: str


@dataclass
class Difference:
    changes: list[Change] = field(default_factory=list)
    tools: list[ToolChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    still_failing: int = 0
    """The open findings and errors of the new run that the old one had too."""
    undecided: str = ""
    """Why the new run has no verdict, in which case it may hide a regression. Empty if it has one."""

    @property
    def regressions(self) -> int:
        return sum(change.regression for change in self.changes)


def _ran(results: Results, other: Results) -> dict[tuple[str, str, str], CaseResult]:
    """The cases that were not skipped. Sub-tests count as one case if the other run has only their test as a whole."""
    whole = {case.key for case in other.cases if case.status is not Status.SKIPPED} - _split_tests(other)
    ran: dict[tuple[str, str, str], CaseResult] = {}
    for case in (case for case in results.cases if case.status is not Status.SKIPPED):
        if (*case.key[:2], case.parent) in whole:
            case = replace(case, case=case.parent, parent="", message=f"{case.case}: {case.message}", outputs=[])
        ran[case.key] = max(ran.get(case.key, case), case, key=lambda each: (each.needs_attention, bool(each.known)))
    return ran


def _references_done_without(old: Results, new: Results) -> set[tuple[str, str]]:
    """The cells and suites that the old run had only as a reference, and that the new run had no need of."""
    ran = {case.key[:2] for case in new.cases}
    brought_along = {(cell.name, suite.name) for cell in old.cells if cell.brought_along for suite in new.suites}
    return (brought_along - ran) | {(cell, suite.name) for suite in new.suites for cell in suite.not_needed_in}


def _split_tests(results: Results) -> set[tuple[str, str, str]]:
    return {(*case.key[:2], case.parent) for case in results.cases if case.parent and not case.missing}


def compare_runs(old: Results, new: Results) -> Difference:
    found = Difference(tools=list(_tools(old, new)), undecided=why_undecided(new))
    if new.verdict is Verdict.ERROR and not found.undecided:
        found.undecided = "has no verdict of its own"
    for label, run in (("OLD", old), ("NEW", new)):
        found.notes += [f"{label}: {text}" for text in (*wording.caveats(run), *run.mistakes, *run.problems)]
    found.notes += [*wording.gaps(new), *wording.warnings(new)]
    if old.seed != new.seed:
        found.notes.append(f"The seeds differ ({old.seed}, {new.seed}), so kernels' bits and errors are not compared.")
    before, after = _ran(old, new), _ran(new, old)
    spared = _references_done_without(old, new)
    before = {key: case for key, case in before.items() if key[:2] not in spared}
    old_cells, new_cells = ({cell.name for cell in run.cells} for run in (old, new))
    unneeded = {cell for cell, _ in spared} - {key[0] for key in before}
    for kind, run, others in (("gone", old, new_cells | unneeded), ("added", new, old_cells)):
        found.changes += [
            Change(kind, cell.name, "", "", plural(sum(c.cell == cell.name for c in run.cases), "case"))
            for cell in run.cells
            if cell.name not in others
        ]
    for key, case in after.items():
        # A suite that could not be built or listed has one case that stands for all of them.
        whole = before.get((*key[:2], WHOLE_SUITE))
        earlier = before.get(key)
        changes = list(_changes(earlier, case, old.seed == new.seed)) if earlier else [_new_case_change(case, whole)]
        # An entry for a whole program says nothing about a sub-test that has only now begun to fail.
        is_new = case.known and not (earlier and earlier.status.is_finding)
        if is_new and any(names_whole_program(entry, case) for entry in new.known):
            changes = [("new-finding", _failure_text(case))]
        found.changes += [Change(kind, *key, text) for kind, text in changes if kind != "added" or key[0] in old_cells]
        found.still_failing += case.needs_attention and not any(kind.startswith("new-") for kind, _ in changes)
    found.changes += _no_longer_compared(before, new)
    _compare_coverage(old, new, found)
    skipped = {case.key: case for case in new.cases if case.status is Status.SKIPPED}
    jobs, split = {key[:2] for key in after}, _split_tests(new)
    for key, case in before.items():
        replaced = key[:2] in jobs if case.case == WHOLE_SUITE else (*key[:2], WHOLE_SUITE) in after
        if key not in after and key in split and case.status.is_finding:
            found.changes.append(Change("mended", *key, f"was {status_word(case)} outside its sub-tests"))
        elif key not in after and case.cell in new_cells and not replaced and not case.missing:
            now = f", now skipped: {skipped[key].message}" if key in skipped else ""
            found.changes.append(Change("gone", *key, f"was {status_word(case)}{now}"))
    return found


def _compare_coverage(old: Results, new: Results, found: Difference) -> None:
    folders = [run.folder for run in (old, new) if run.coverage and run.folder and (run.folder / MEASUREMENT).exists()]
    if len(folders) == 2:
        lost = lost_coverage(*map(read_measurement, folders))
        found.changes += [Change("uncovered", "", "", file, detail) for file, detail in lost]
    elif old.coverage or new.coverage:
        if old.coverage:
            found.undecided = found.undecided or "cannot be held against the coverage of the old one"
        found.notes.append(f"Coverage is not compared, since that takes the {MEASUREMENT} of two runs with --coverage.")
    found.notes += [f"NEW: {note}" for note in new.coverage.notes] if new.coverage else []


def _no_longer_compared(before: dict[tuple[str, str, str], CaseResult], new: Results) -> Iterator[Change]:
    """Yield the cases that passed before and are now compared with nothing, for example after losing their `expect`.

    A cell that has become the reference is not listed, as long as other cells are compared with it.
    """
    compared = {case.key[1:] for case in new.cases if case.known or is_comparison(case)}
    for case in new.cases:
        earlier = before.get(case.key)
        if earlier and earlier.status.is_pass and case.status is Status.REFERENCE and case.key[1:] not in compared:
            yield Change("gone", *case.key, f"was {earlier.status}, and is no longer compared with anything")


def _failure_text(case: CaseResult) -> str:
    return f"{status_word(case)}{f' (known: {case.known})' if case.known else ''}: {case.message}"


def _new_case_change(case: CaseResult, whole: CaseResult | None) -> tuple[str, str]:
    if case.needs_attention:
        return "new-error" if case.status is Status.ERROR else "new-finding", _failure_text(case)
    if whole and not case.known:
        return "mended", f"the suite was {whole.status}"
    # When a suite stops building, all of its cases are lost. That is a regression even if a known entry excuses it.
    return (
        ("new-finding", _failure_text(case)) if case.case == WHOLE_SUITE else ("added", "known" if case.known else "")
    )


def _changes(old: CaseResult, new: CaseResult, same_seed: bool) -> Iterator[tuple[str, str]]:
    if new.status is Status.ERROR:
        if new.missing and not old.missing:
            yield "gone", f"was {status_word(old)}"
        elif old.status is not Status.ERROR:
            yield "new-error", f"was {status_word(old)}, now {_failure_text(new)}"
        return
    earlier = {output.name: output for output in old.outputs}
    pairs = [(earlier[output.name], output) for output in new.outputs if output.name in earlier]
    comparable = pairs if same_seed or not new.kernel else []
    grown = "; ".join(filter(None, (_error_growth(*pair) for pair in comparable)))
    if new.status.is_finding:
        if old.status is not new.status or (old.known and not new.known):
            yield "new-finding", f"was {'known' if old.known else status_word(old)}, now {_failure_text(new)}"
        elif grown:
            yield "worse", grown
        elif new.known and not old.known:
            yield "excused", new.known
        elif old.symptom and not new.known and new.status in (Status.FAILED, Status.CRASHED):
            yield from _other_failure(old, new)
    elif old.status is Status.DIFFERS and new.status is Status.REFERENCE:
        yield "gone", "was differs, and is no longer compared with anything"
    elif old.status.is_finding or old.status is Status.ERROR:
        yield "mended", f"was {status_word(old)}, now {status_word(new)}"
    elif grown:
        yield "grew", grown
    elif changed := [now.name for then, now in comparable if then.digest != now.digest]:
        yield "bits", ", ".join(changed)
    if not new.status.is_finding or old.status is new.status:
        if lost := sorted(earlier.keys() - {output.name for output in new.outputs}):
            yield "gone", f"the output {', '.join(lost)}"
        if bounds := "; ".join(filter(None, (_tolerance_change(*pair) for pair in comparable))):
            yield "tolerance", bounds
    if old.path and new.path and old.path != new.path:
        yield "path", f"{old.path} -> {new.path}"


def _other_failure(old: CaseResult, new: CaseResult) -> Iterator[tuple[str, str]]:
    """Other complaints may be a new fault. Any other change may be a seed, or a new check that passes."""
    if (old.signal, of_complaints(old.printed)) != (new.signal, of_complaints(new.printed)):
        yield "other-failure", _failure_text(new)
    elif old.symptom != new.symptom:
        yield "other-output", _failure_text(new)


def _error_growth(old: OutputResult, new: OutputResult) -> str:
    if not old.against or not new.against:
        return ""
    parts = []
    for name, label in _ERRORS.items():
        then, now = getattr(old, name), getattr(new, name)
        if then is not None and now is not None and now > then and (name != "max_ulp" or new.dtype != "text"):
            parts.append(f"{label} {then:,} -> {now:,}" if isinstance(now, int) else f"{label} {then:.3g} -> {now:.3g}")
    if new.problem and not old.problem and not parts:
        parts.append(new.problem)
    return f"{new.name}: {', '.join(parts)}" if parts else ""


def _tolerance_change(old: OutputResult, new: OutputResult) -> str:
    if old.against != new.against:
        return f"{new.name}: compared with {old.against or 'nothing'} -> {new.against or 'nothing'}"
    then, now = describe(old.tolerance), describe(new.tolerance)
    return f"{new.name}: {then} -> {now}" if then != now else ""


def _tools(old: Results, new: Results) -> Iterator[ToolChange]:
    if old.xrun != new.xrun:
        yield ToolChange("", "xrun", old.xrun, new.xrun)
    earlier = {cell.name: cell for cell in old.cells}
    for cell in new.cells:
        # A cell whose probe did not run has no facts, and that does not mean that its tools changed.
        if cell.name in earlier and cell.compiler and earlier[cell.name].compiler:
            for what, (then, now) in probes([earlier[cell.name], cell]).items():
                if then != now:
                    yield ToolChange(cell.name, what, then, now)
