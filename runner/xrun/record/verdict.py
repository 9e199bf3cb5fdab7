"""From judged cases to a verdict. It uses the record alone, so merged shards conclude as one machine would."""

from collections import defaultdict

from xrun.errors import Exit
from xrun.globs import matches, matches_case
from xrun.record.model import WHOLE_SUITE, CaseResult, KnownResult, Results, Status, Verdict

_EXITS = {
    Verdict.PASSED: Exit.OK,
    Verdict.FINDINGS: Exit.FINDINGS,
    Verdict.MISTAKE: Exit.MISTAKE,
    Verdict.ERROR: Exit.ERROR,
    Verdict.INTERRUPTED: Exit.INTERRUPTED,
}


def covers(entry: KnownResult, case: CaseResult) -> bool:
    return matches(case.cell, entry.cell) and matches(case.suite, entry.suite) and matches_case(case.case, entry.case)


def conclude(results: Results) -> None:
    """Add the missing cases, settle the `known` entries, and set the verdict."""
    shard = "shard" in results.selection
    results.problems, results.warnings = [], []
    if "failed" not in results.selection:
        _add_missing(results)
    _check_something_ran(results, whole_cells=not shard)
    passes_now = _settle_known(results, decisive=results.complete and not shard)
    raised = results.raised + [each for cell in results.cells for each in cell.raised]
    raised += [each for case in results.cases for each in case.raised]
    results.warnings += dict.fromkeys(f"{each.message} {each.remedy}" for each in raised)
    if results.stopped == "interrupted":
        results.verdict = Verdict.INTERRUPTED
    elif results.mistakes:
        results.verdict = Verdict.MISTAKE
    elif passes_now or any(case.is_open_finding for case in results.cases):
        results.verdict = Verdict.FINDINGS
    elif (
        results.problems
        or not results.complete
        or (results.strict and results.warnings)
        or any(case.status is Status.ERROR for case in results.cases)
    ):
        results.verdict = Verdict.ERROR
    else:
        results.verdict = Verdict.PASSED
    results.exit_status = int(_EXITS[results.verdict])


def _add_missing(results: Results) -> None:
    jobs: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for case in results.cases:
        if not case.missing:
            jobs[case.suite, case.cell].append(case)
    results.cases = []
    for suite in results.suites:
        ran = [(cell.name, cases) for cell in results.cells if (cases := jobs.get((suite.name, cell.name)))]
        first_seen = {case.case: cell for cell, cases in reversed(ran) for case in cases if case.case != WHOLE_SUITE}
        for cell, cases in ran:
            results.cases += cases
            own = {case.case for case in cases}
            for name in sorted(first_seen.keys() - own) if WHOLE_SUITE not in own else ():
                optional = matches_case(name, suite.optional)
                message = f"missing: {first_seen[name]} has this case, and this cell does not."
                if not optional:
                    message += " If that is meant, list it under the suite's `optional`."
                status = Status.SKIPPED if optional else Status.ERROR
                results.cases.append(
                    CaseResult(cell=cell, suite=suite.name, case=name, status=status, message=message, missing=True)
                )


def _check_something_ran(results: Results, *, whole_cells: bool) -> None:
    statuses: dict[str, set[Status]] = defaultdict(set)
    for case in results.cases:
        statuses[case.cell].add(case.status)
    for cell in results.cells:
        if whole_cells and statuses[cell.name] == {Status.SKIPPED} and not cell.brought_along:
            cell.error = "every case was skipped, so nothing was tested"
            results.problems.append(f"{cell.name}: {cell.error}")
    if all(case.status in (Status.REFERENCE, Status.SKIPPED) and not case.check for case in results.cases):
        results.problems.append("nothing was compared: add a second cell, or give the cases an `expect`")


def _settle_known(results: Results, *, decisive: bool) -> bool:
    for entry in results.known:
        covered = [case for case in results.cases if covers(entry, case) and case.status is not Status.SKIPPED]
        ran = [case for case in covered if case.status is not Status.ERROR]
        entry.excused = sum(case.known == entry.reason and case.status in entry.status for case in ran)
        name = f"the known entry on line {entry.line} ({entry.reason})"
        if entry.excused:
            entry.state = "excused"
        elif any(case.is_open_finding for case in ran):
            entry.state = "exceeded"
        elif any(case.status.is_finding for case in ran):
            entry.state = "unmatched"
            if decisive:
                results.warnings.append(f"{name} excuses nothing: other entries cover its findings")
        elif ran and decisive:
            entry.state = "now-passes"
            partial = results.selection or len(ran) < len(covered)
            advice = "Remove it, if a full run agrees." if partial else "Remove it."
            cases = f"all {len(ran)} cases" if len(ran) > 1 else "the one case"
            results.problems.append(f"{name} now passes in {cases} that it matches. {advice}")
        else:
            entry.state = "unmatched"
            if decisive and not covered:
                results.warnings.append(f"{name} matches no case of this run")
    return any(entry.state == "now-passes" for entry in results.known)
