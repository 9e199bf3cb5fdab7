"""Cases that some cells have and others lack."""

from collections.abc import Iterator, Sequence

from xrun.globs import matches_case
from xrun.phrases import some_of
from xrun.record.model import WHOLE_SUITE, CaseResult, RaisedWarning, Results, Status, grouped
from xrun.warning_kinds import WarningKind


def add_missing(results: Results) -> None:
    """Add a result for each case that some cells have and another lacks, and put all cases in the matrix's order."""
    jobs = grouped((case for case in results.cases if not case.missing), lambda case: (case.suite, case.cell))
    results.cases = []
    devices = {cell.name for cell in results.cells if cell.vulkan}
    for suite in results.suites:
        names = [cell.name for cell in results.cells if cell.name in suite.jobs or (suite.name, cell.name) in jobs]
        ran = [(name, jobs.get((suite.name, name), [])) for name in names]
        first_seen = {case.case: case for _, cases in reversed(ran) for case in cases if case.case != WHOLE_SUITE}
        filtered = "case" in results.selection
        for cell, cases in ran:
            results.cases += cases
            expected = {name: case for name, case in first_seen.items() if case.shader == (cell in devices)}
            results.cases += _missing_from(cell, cases, expected, suite.optional, results.reference, filtered)


def _missing_from(
    cell: str,
    cases: list[CaseResult],
    anywhere: dict[str, CaseResult],
    optional: Sequence[str],
    reference: str,
    filtered: bool,
) -> Iterator[CaseResult]:
    own, split = {case.case for case in cases}, {case.parent for case in cases}
    reported: set[str] = set()
    for name in sorted(anywhere.keys() - own) if WHOLE_SUITE not in own else ():
        other = anywhere[name]
        if not other.parent:
            # Beside its sub-tests, a test is a case only if it wrote something or failed outside them.
            if name not in reported and (name not in split or other.outputs):
                reported.add(name)
                yield missing_case(cell, other.suite, name, other.cell, optional)
        elif other.parent in split or (filtered and other.parent not in own):
            # Sub-tests are often compiled for one architecture only, so this is a warning and not an error.
            if other.cell == reference:
                message = f"missing: {other.cell} has this sub-test, and this cell does not"
                yield CaseResult(cell=cell, suite=other.suite, case=name, parent=other.parent, status=Status.SKIPPED,
                                 message=message, missing=True)  # fmt: skip
        elif other.parent not in own and other.parent not in reported:
            reported.add(other.parent)
            yield missing_case(cell, other.suite, other.parent, other.cell, optional)


def missing_case(cell: str, suite: str, name: str, other_cell: str, optional: Sequence[str]) -> CaseResult:
    status, message = Status.SKIPPED, f"missing: {other_cell} has this case, and this cell does not."
    if not matches_case(name, optional):
        status, message = Status.ERROR, f"{message} If that is meant, list it under the suite's `optional`."
    return CaseResult(cell=cell, suite=suite, case=name, status=status, message=message, missing=True)


def missing_sub_tests(results: Results) -> Iterator[tuple[RaisedWarning, str]]:
    """Yield a warning, with its cell, for the reference cell's sub-tests that another cell lacks."""
    optional = {suite.name: suite.optional for suite in results.suites}
    # A program that failed as a whole has a finding of its own, which explains why its sub-tests did not run.
    failed = {case.key for case in results.cases if not case.parent and not case.status.is_pass}
    lacking = (
        case
        for case in results.cases
        if case.missing
        and case.parent
        and (case.cell, case.suite, case.parent) not in failed
        and not matches_case(case.case, optional.get(case.suite, ()), case.parent)
    )
    for (cell, suite), cases in grouped(lacking, lambda case: (case.cell, case.suite)).items():
        message = f"the cell lacks {some_of((case.case for case in cases), 3)}, which {results.reference} has"
        remedy = "If they are not meant to be there, list them under the suite's `optional`."
        yield RaisedWarning(kind=WarningKind.MISSING_SUB_TEST, message=message, remedy=remedy, suite=suite), cell
