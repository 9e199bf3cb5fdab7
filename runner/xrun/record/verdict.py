"""Derives a run's verdict from its cases. Only the record is used, so merged shards get the same verdict as one run."""

import json
from collections.abc import Iterable, Iterator

from xrun.errors import Exit
from xrun.globs import matches, matches_case
from xrun.record.comparisons import compared_nothing, gaps, why_nothing
from xrun.record.missing import add_missing, missing_sub_tests
from xrun.record.model import WHOLE_SUITE, CaseResult, KnownResult, RaisedWarning, Results, Status, Verdict
from xrun.record.unmatched import unmatched, unused_known
from xrun.record.warnings import warning_lines
from xrun.warning_kinds import WarningKind

_ALL_SKIPPED = "every case was skipped, so nothing was tested"
_MOST_SUGGESTED = 20
_EXITS = {
    Verdict.PASSED: Exit.OK,
    Verdict.FINDINGS: Exit.FINDINGS,
    Verdict.MISTAKE: Exit.MISTAKE,
    Verdict.ERROR: Exit.ERROR,
    Verdict.INTERRUPTED: Exit.INTERRUPTED,
}


def covers(entry: KnownResult, case: CaseResult) -> bool:
    # An entry for a suite that does not build also covers those of its tests that do not.
    is_named = matches_case(case.case, entry.case, case.parent) or (
        case.status is Status.UNBUILT and WHOLE_SUITE in entry.case
    )
    return is_named and matches(case.cell, entry.cell) and matches(case.suite, entry.suite)


def conclude(results: Results, problems: Iterable[str] = ()) -> None:
    """Add the missing cases, update the `known` entries, gather the warnings, and set the verdict.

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
    warnings = _update_known_entries(results, saw_all_cases=saw_all_cases)
    if saw_all_cases:
        warnings += unmatched(results)
    warnings += _wide_known_entries(results)
    concluded = [*((warning, "") for warning in warnings), *missing_sub_tests(results)]
    if not nothing:
        concluded += gaps(results)
    results.warnings = warning_lines(results, concluded)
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


def _update_known_entries(results: Results, *, saw_all_cases: bool) -> list[RaisedWarning]:
    warnings = []
    for entry in results.known:
        covered = [case for case in results.cases if covers(entry, case) and case.status is not Status.SKIPPED]
        ran = [case for case in covered if case.status is not Status.ERROR]
        entry.excused = sum(case.known == entry.reason and case.status in entry.status for case in ran)
        if entry.excused:
            entry.state = "excused"
        elif any(case.is_open_finding for case in ran):
            entry.state = "exceeded"
        elif any(case.status.is_finding for case in ran):
            entry.state = "unmatched"
            if saw_all_cases and not results.selection:
                warnings.append(unused_known(entry, "excuses nothing: other entries cover its findings"))
        elif ran and saw_all_cases:
            entry.state = "now-passes"
            partial = results.selection or len(ran) < len(covered)
            advice = "Remove it, if a full run agrees." if partial else "Remove it."
            cases = f"all {len(ran)} cases" if len(ran) > 1 else "the one case"
            results.problems.append(f"{entry.title} now passes in {cases} that it matches. {advice}")
        else:
            entry.state = "unmatched"
    return warnings


def names_whole_program(entry: KnownResult, case: CaseResult) -> bool:
    """Whether an entry covers a sub-test by the name of its test, and so covers all the others too."""
    return bool(case.parent) and covers(entry, case) and matches(case.parent, set(entry.case) - {"*"})


def _wide_known_entries(results: Results) -> Iterator[RaisedWarning]:
    for entry in results.known:
        excused = [case for case in results.cases if case.known == entry.reason and names_whole_program(entry, case)]
        if names := list(dict.fromkeys(case.case for case in excused)):
            listed = json.dumps(names[:_MOST_SUGGESTED], ensure_ascii=False)
            rest = f", and {len(names) - _MOST_SUGGESTED:,} more" if len(names) > _MOST_SUGGESTED else ""
            yield RaisedWarning(
                kind=WarningKind.WIDE_KNOWN,
                message=f"{entry.title} names all of {excused[0].parent}, so it would hide a new failure there too",
                remedy=f"Name only the sub-tests that fail: `case: {listed}`{rest}.",
            )
