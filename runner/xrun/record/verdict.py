"""Derives a run's verdict from its cases. Only the record is used, so merged shards get the same verdict as one run."""

from collections.abc import Iterable

from xrun.errors import Exit
from xrun.record.comparisons import compared_nothing, uncompared, why_nothing
from xrun.record.extents import less_than_in_reference
from xrun.record.known import accept_gaps, update_entries, wide_entries
from xrun.record.missing import add_missing
from xrun.record.model import CaseResult, Results, Status, Verdict
from xrun.record.unmatched import unmatched
from xrun.record.warnings import Raised, advice_lines, gaps_of

_ALL_SKIPPED = "every case was skipped, so nothing was tested"
_EXITS = {
    Verdict.PASSED: Exit.OK,
    Verdict.FINDINGS: Exit.FINDINGS,
    Verdict.MISTAKE: Exit.MISTAKE,
    Verdict.ERROR: Exit.ERROR,
    Verdict.INTERRUPTED: Exit.INTERRUPTED,
}


def conclude(results: Results, problems: Iterable[str] = ()) -> None:
    """Add the missing cases, update the `known` entries, gather the gaps and the advice, and set the verdict.

    `problems` keep the run from passing for reasons that its record does not show.
    """
    shard = "shard" in results.selection
    saw_all_cases = results.complete and not shard
    results.problems = list(problems)
    if "failed" not in results.selection:
        add_missing(results)
    if not shard:
        _check_cells(results)
    if nothing := _run_compared_nothing(results):
        results.problems.append(_nothing_compared(results.cases))
    concluded = [*wide_entries(results), *less_than_in_reference(results), *(() if nothing else uncompared(results))]
    concluded += map(Raised, unmatched(results)) if saw_all_cases else ()
    results.gaps = gaps_of(results, concluded)
    accept_gaps(results)
    concluded += map(Raised, update_entries(results, saw_all_cases=saw_all_cases))
    results.warnings = advice_lines(results, concluded)
    if results.stopped == "interrupted":
        results.verdict = Verdict.INTERRUPTED
    elif results.mistakes:
        results.verdict = Verdict.MISTAKE
    elif any(entry.state == "now-passes" for entry in results.known) or results.findings:
        results.verdict = Verdict.FINDINGS
    elif results.problems or why_undecided(results):
        results.verdict = Verdict.ERROR
    else:
        results.verdict = Verdict.PASSED
    results.exit_status = int(_EXITS[results.verdict])


def why_undecided(results: Results) -> str:
    """Why the run would not pass even without its findings, as in "it is incomplete". Empty if it would."""
    if not results.complete:
        return "is incomplete"
    if results.mistakes:
        return "has a mistake in a suite"
    if any(case.status is Status.ERROR for case in results.cases):
        return "has errors"
    if _run_compared_nothing(results):
        return "compared nothing"
    if untested := next((cell.name for cell in results.cells if cell.error == _ALL_SKIPPED), None):
        return f"tested nothing in {untested}"
    if results.open_gaps:
        return "has gaps"
    if results.strict and results.warnings:
        return "is strict, and has warnings"
    return ""


def _run_compared_nothing(results: Results) -> bool:
    """A run in which nothing works does not pass, however exactly its findings are named."""
    return compared_nothing(results.cases) or all(case.known or case.status is Status.SKIPPED for case in results.cases)


def _check_cells(results: Results) -> None:
    """Record a problem for each selected cell that skipped every case. A shard sees too few of its cases to tell."""
    only_skipped = {case.cell for case in results.cases}
    only_skipped -= {case.cell for case in results.cases if case.status is not Status.SKIPPED}
    for cell in results.cells:
        if cell.name in only_skipped and not cell.brought_along:
            cell.error = _ALL_SKIPPED
            results.problems.append(f"{cell.name}: {cell.error}")


def _nothing_compared(cases: list[CaseResult]) -> str:
    if any(case.known for case in cases):
        return f"nothing was compared ({why_nothing(cases)}): a known finding is no comparison"
    return "nothing was compared: add a second cell, or give the cases an `expect`"
