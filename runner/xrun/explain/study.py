"""Runs the table of experiments for the findings of one cell and suite."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from xrun.errors import Cancelled, XrunError
from xrun.experiments.backtraces import backtrace
from xrun.experiments.rerunner import Rerunner
from xrun.experiments.stored import StoredRun
from xrun.explain.conclusion import Attempt, Study, conclusion
from xrun.explain.inquiry import Evidence, Experiment, Inquiry, Weight
from xrun.explain.locating import by_trace
from xrun.explain.steadiness import steadiness
from xrun.explain.table import EXPERIMENTS, SHADER_EXPERIMENTS
from xrun.record.model import CaseResult, Status, Trial, grouped

MOST_BACKTRACES = 10


def study(stored: StoredRun, rerunner: Rerunner, findings: Sequence[CaseResult], trace_by: float) -> None:
    """Set the explanation of each finding.

    Each experiment is done for all the findings before the next one starts, so that they share its build. At the time
    `trace_by`, on the monotonic clock, the cells are traced, so that there is a line even if the budget runs out.
    """
    studies: list[Study] = []
    name, listener = f"{findings[0].cell} {rerunner.plan.name}:", rerunner.session.listener

    def batch() -> list[str]:
        return [each.inquiry.case.case for each in studies if each.is_open]

    studies += [Study(_inquiry(stored, rerunner, case, batch)) for case in findings]
    with listener.task(name, "running it again"):
        for each in studies:
            _check_steadiness(each)
            if why := rerunner.plan.studied.why_not_rebuilt:
                each.others.append(Trial(experiment="other builds", outcome=Weight.NOT_TRIED, detail=why))
    if studies[0].inquiry.cell.is_vulkan:
        table: Sequence[Experiment] = SHADER_EXPERIMENTS
    else:
        table = EXPERIMENTS
        _add_backtraces([each for each in studies if each.is_open and each.inquiry.case.status is Status.CRASHED])
    # An experiment gets a second turn if a later one has removed a difference that may have been in its way.
    for experiment in (*table, *table):
        for each in (each for each in studies if each.is_open and _is_due(each, experiment)):
            if each.provisional is None and time.monotonic() > trace_by:
                with listener.task(name, "tracing"):
                    each.provisional = by_trace(each.inquiry, Evidence(Weight.SUPPORTS, ""))
            with listener.task(name, experiment.name):
                _try(each, experiment)
    with listener.task(name, "tracing"):
        for each in studies:
            each.inquiry.case.explanation = conclusion(each)


def _inquiry(stored: StoredRun, rerunner: Rerunner, case: CaseResult, batch: Callable[[], list[str]]) -> Inquiry:
    cell, good = stored.cell(case.cell), stored.passing_cell(case)
    times = [each.seconds for each in stored.results.cases if good and each.key == (good.name, *case.key[1:])]
    if case.status is Status.TIMEOUT and times:
        # Shorten the timeout, since every experiment that does not fix the hang waits for all of it.
        cell = cell.with_target(timeout=min(cell.timeout(rerunner.plan.suite), 3 + 100 * max(times)))
    return Inquiry(
        rerunner=rerunner,
        case=case,
        cell=cell,
        reference_cell=stored.reference_for(case),
        good_cell=good,
        passing_cells=tuple(stored.passing_cells(case)),
        run_name=f"{stored.folder.resolve()} {stored.results.started}",
        batch=batch,
    )


def _check_steadiness(each: Study) -> None:
    """Find out whether the case still fails, and whether it always does."""
    q = each.inquiry
    try:
        found = steadiness(q)
    except Cancelled:
        each.obstacle = "there was no time left for experiments"
        return
    except XrunError as error:
        each.obstacle = f"it could not be run again ({error})"
        return
    each.steadiness = found.evidence
    each.inquiry = replace(q, repeat=found.failing_repeat or 0, varies=found.evidence.weight is not Weight.RULED_OUT)
    if found.failing_repeat is None and not each.inquiry.varies:
        each.obstacle = "it does not fail every time: either the sources have changed since the run, or it is flaky"
        if q.case.order_dependent:
            each.obstacle = "it passes in a process of its own, so an earlier case leaves something behind"


def _add_backtraces(crashes: list[Study]) -> None:
    """Take a backtrace for the first of each group of cases that crash in the same way."""

    def kind_of_crash(each: Study) -> tuple[str, ...]:
        case = each.inquiry.case
        return case.kernel or case.case, case.signal, case.assertion, case.buffer

    for first, *_ in list(grouped(crashes, kind_of_crash).values())[:MOST_BACKTRACES]:
        q = first.inquiry
        try:
            q.case.backtrace = q.case.backtrace or backtrace(q.rerunner, q.cell, q.case.case)
        except XrunError as error:
            first.others.append(Trial(experiment="a backtrace", outcome=Weight.NOT_TRIED, detail=str(error)))


def _is_due(each: Study, experiment: Experiment) -> bool:
    if each.is_unsteady and not experiment.despite_variation:
        return False
    earlier = each.attempts.get(experiment.name)
    if earlier is None:
        return True
    settled = each.inquiry.settled
    is_settled = earlier.evidence.partial in settled
    return len(earlier.settled) < len(settled) and not is_settled and _may_have_been_hidden(earlier)


def _may_have_been_hidden(attempt: Attempt) -> bool:
    """In a test that only passes or fails, a second cause makes a right experiment look as if it changed nothing."""
    return attempt.evidence.weight in (Weight.INCONCLUSIVE, Weight.SUPPORTS) or not attempt.had_outputs


def _try(each: Study, experiment: Experiment) -> None:
    q, had_outputs = each.inquiry, True
    try:
        if (experiment.changes == "build" and q.plan.studied.why_not_rebuilt) or not experiment.applies(q):
            return
        q.session.check()
        evidence, had_outputs = experiment.test(q), q.baseline.ran
        if evidence.weight is Weight.CONFIRMED and not _holds_again(each, experiment):
            evidence = Evidence(Weight.INCONCLUSIVE, f"{evidence.detail}, but not every time")
    except Cancelled:
        evidence = Evidence(Weight.NOT_TRIED, "no time was left")
    except XrunError as error:
        evidence = Evidence(Weight.NOT_TRIED, str(error))
    evidence = replace(evidence, cause=evidence.cause or experiment.cause)
    if evidence.weight is Weight.CONFIRMED and evidence.is_vague and each.has_tool_report:
        evidence = replace(evidence, weight=Weight.SUPPORTS)
    each.attempts[experiment.name] = attempt = Attempt(experiment, evidence, q.settled, had_outputs)
    if evidence.weight is Weight.CONFIRMED:
        each.confirmed = attempt
    elif evidence.partial and not q.varies:
        _settle(each, replace(q, settled=(*q.settled, evidence.partial)))


def _settle(each: Study, settled: Inquiry) -> None:
    """Go on with a further change in every cell, provided that the finding is still there and the others still pass."""
    try:
        good = settled.good
        if not settled.passes(settled.baseline) and (not each.inquiry.good or (good and settled.passes(good, good))):
            each.inquiry = settled
    except XrunError:
        return


def _holds_again(each: Study, experiment: Experiment) -> bool:
    """A cause is confirmed only if the case fails, and the experiment fixes it, two to four times more."""
    q = each.inquiry
    again = [replace(q, repeat=q.repeat + more) for more in range(1, q.affordable_runs(5, seconds=1))]
    return all(
        (each.is_unsteady or not q.passes(one.baseline)) and experiment.test(one).weight is Weight.CONFIRMED
        for one in again
    )
