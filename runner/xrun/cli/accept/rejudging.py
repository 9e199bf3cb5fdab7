"""Works out from a stored run how it would end with other `known` entries. Nothing is run again."""

from dataclasses import replace

from xrun.compare.symptoms import outline_of
from xrun.jobs.known import excuse_as_seen, known_entries
from xrun.matrix.cells import Matrix
from xrun.record.known import accepted_symptoms, covers
from xrun.record.model import CaseResult, KnownResult, Results
from xrun.record.verdict import conclude


def rejudged(results: Results, matrix: Matrix) -> Results:
    """A copy of the run, with the `known`, `strict` and `allow` of this matrix."""
    known = known_entries(matrix)
    had = [_terms(entry) for entry in results.known]
    is_new = [_terms(entry) not in had for entry in known]
    cases = [replace(case, notes=list(case.notes)) for case in results.cases]
    findings = [case for case in cases if case.status.is_finding]
    for case in findings:
        fitting = (entry for entry, new in zip(known, is_new, strict=True) if _still_excuses(entry, case, new))
        entry = next(fitting, None)
        case.known, case.known_by_name = (entry.reason, case.known_by_name) if entry else ("", False)
    excuse_as_seen(known, findings)
    allowed = {name: list(suite.allow) for name, suite in matrix.suites.items()}
    again = replace(
        results,
        cases=cases,
        cells=[replace(cell) for cell in results.cells],
        known=list(known),
        strict=results.strict or matrix.strict,
        allow=list(matrix.allow),
        suites=[replace(suite, allow=allowed.get(suite.name, [])) for suite in results.suites],
    )
    # A `--failed` run has problems that do not follow from its cases.
    conclude(again, [each for each in results.problems if each.startswith("an earlier failure")])
    return again


def _terms(entry: KnownResult) -> KnownResult:
    return replace(entry, line=0, state="", excused=0)


def _still_excuses(entry: KnownResult, case: CaseResult, is_new: bool) -> bool:
    """What took the outputs or another run to decide is taken from the run. A new entry gets no such credit."""
    if case.status not in entry.status or not covers(entry, case):
        return False
    if entry.seen:
        outlines = map(outline_of, accepted_symptoms(entry, case))
        return case.known == entry.reason and outline_of(case.symptom) in outlines
    if not is_new:
        return case.known == entry.reason
    return not entry.tolerance and "; and " not in case.message
