"""Cases that some cells have and others lack."""

from collections.abc import Iterator, Sequence

from xrun.globs import matches_case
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
    # A program that failed as a whole has a finding of its own, which explains why its sub-tests did not run.
    failed = {case.case for case in cases if case.status.is_finding or case.status is Status.ERROR}
    # A program that has sub-tests elsewhere, and passed here without a sign of any, lacks them all.
    without_any = {case.case for case in cases if case.status.is_pass and not case.extent}
    reported: set[str] = set()
    for name in sorted(anywhere.keys() - own) if WHOLE_SUITE not in own else ():
        other = anywhere[name]
        if not other.parent:
            # Beside its sub-tests, a test is a case only if it wrote something or failed outside them.
            if name not in reported and (name not in split or other.outputs):
                reported.add(name)
                yield missing_case(cell, other.suite, name, other.cell, optional)
        elif other.parent in split or other.parent in without_any or (filtered and other.parent not in own):
            # Sub-tests are often compiled for one architecture only, so only the reference cell's are expected.
            if other.cell == reference:
                is_meant = other.parent in failed or other.status is Status.SKIPPED
                yield missing_case(cell, other.suite, name, other.cell, ["*"] if is_meant else optional, other.parent)
        elif other.parent not in own and other.parent not in reported:
            reported.add(other.parent)
            yield missing_case(cell, other.suite, other.parent, other.cell, optional)


def missing_case(
    cell: str, suite: str, name: str, other_cell: str, optional: Sequence[str], parent: str = ""
) -> CaseResult:
    message = f"missing: {other_cell} has this {'sub-test' if parent else 'case'}, and this cell does not"
    case = CaseResult(cell=cell, suite=suite, case=name, parent=parent, status=Status.SKIPPED, message=message)
    case.missing = True
    if not matches_case(name, optional, parent):
        gap = RaisedWarning(
            kind=WarningKind.MISSING_SUB_TEST if parent else WarningKind.MISSING_TEST,
            message=f"not there, unlike in {other_cell}",
            remedy="If that is meant, list it under the suite's `optional`.",
            about=("not there",),
        )
        case.raised.append(gap)
    return case
