"""Runs the table of experiments for the findings of one cell and suite, and draws a conclusion for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from xrun.errors import Cancelled, XrunError
from xrun.experiments.backtraces import backtrace
from xrun.experiments.rerunner import Rerunner
from xrun.experiments.stored import StoredRun
from xrun.explain.bisect import files_needing_flags
from xrun.explain.inquiry import Evidence, Experiment, Inquiry, Weight
from xrun.explain.table import EXPERIMENTS
from xrun.record.model import CaseResult, Explanation, Status, Trial, grouped

REPEATS = 2
"""A cause is confirmed only if the case fails, and the experiment fixes it, this many times more."""
MOST_BACKTRACES = 10
_SELF_EVIDENT = ("nan-bits", "signed-zero")
"""Causes whose pattern accounts for the mismatches in full. They outrank a cause that an experiment only supports."""


@dataclass
class _Study:
    inquiry: Inquiry
    tried: list[tuple[Experiment, Evidence]] = field(default_factory=list)
    others: list[Trial] = field(default_factory=list)
    """The steps outside the table that could not be done, such as taking a backtrace."""
    confirmed: Evidence | None = None
    obstacle: str = ""
    """Why experiments are pointless for this finding, for example because it no longer fails."""

    @property
    def is_open(self) -> bool:
        return not self.confirmed and not self.obstacle


def study(stored: StoredRun, rerunner: Rerunner, findings: Sequence[CaseResult]) -> None:
    """Set the explanation of each finding.

    Each experiment is done for all the findings before the next one starts, so that they share its build.
    """
    studies: list[_Study] = []

    def batch() -> list[str]:
        return [each.inquiry.case.case for each in studies if each.is_open]

    studies += [_Study(_inquiry(stored, rerunner, case, batch)) for case in findings]
    for each in studies:
        each.obstacle = _obstacle(each.inquiry)
    _add_backtraces([each for each in studies if each.is_open and each.inquiry.case.status is Status.CRASHED])
    for experiment in EXPERIMENTS:
        for each in (each for each in studies if each.is_open):
            with rerunner.session.listener.task(f"{findings[0].cell} {rerunner.plan.name}:", experiment.name):
                _try(each, experiment)
    for each in studies:
        each.inquiry.case.explanation = _conclusion(each)


def _inquiry(stored: StoredRun, rerunner: Rerunner, case: CaseResult, batch: Callable[[], list[str]]) -> Inquiry:
    cell, good = stored.cell(case.cell), stored.passing_cell(case)
    times = [each.seconds for each in stored.results.cases if good and each.key == (good.name, *case.key[1:])]
    if case.status is Status.TIMEOUT and times:
        # Shorten the timeout, since every experiment that does not fix the hang waits for all of it.
        cell = cell.with_target(timeout=min(cell.timeout(rerunner.plan.suite), 3 + 100 * max(times)))
    return Inquiry(
        rerunner=rerunner, case=case, cell=cell, reference_cell=stored.reference_for(case), good_cell=good, batch=batch
    )


def _obstacle(q: Inquiry) -> str:
    """Check that the case fails in two more runs. Return why experiments are pointless, or "" if they can go ahead."""
    try:
        if q.passes(q.baseline) or q.passes(replace(q, repeat=1).baseline):
            if q.case.order_dependent:
                return "it passes in a process of its own, so an earlier case leaves something behind"
            return "it does not fail every time: either the sources have changed since the run, or it is flaky"
    except Cancelled:
        return "there was no time left for experiments"
    except XrunError as error:
        return f"it could not be run again ({error})"
    return ""


def _add_backtraces(crashes: list[_Study]) -> None:
    """Take a backtrace for the first of each group of cases that crash in the same way."""

    def kind_of_crash(each: _Study) -> tuple[str, ...]:
        case = each.inquiry.case
        return case.kernel or case.case, case.signal, case.assertion, case.buffer

    for first, *_ in list(grouped(crashes, kind_of_crash).values())[:MOST_BACKTRACES]:
        q = first.inquiry
        try:
            q.case.backtrace = q.case.backtrace or backtrace(q.rerunner, q.cell, q.case.case)
        except XrunError as error:
            first.others.append(Trial(experiment="a backtrace", outcome=Weight.NOT_TRIED, detail=str(error)))


def _try(each: _Study, experiment: Experiment) -> None:
    q = each.inquiry
    try:
        if experiment.changes not in q.plan.experiments or not experiment.applies(q):
            return
        q.session.check()
        evidence = experiment.test(q)
        if evidence.weight is Weight.CONFIRMED and not _holds_again(q, experiment):
            evidence = Evidence(Weight.INCONCLUSIVE, f"{evidence.detail}, but not every time")
    except Cancelled:
        evidence = Evidence(Weight.NOT_TRIED, "no time was left")
    except XrunError as error:
        evidence = Evidence(Weight.NOT_TRIED, str(error))
    evidence = replace(evidence, cause=evidence.cause or experiment.cause)
    each.tried.append((experiment, evidence))
    if evidence.weight is Weight.CONFIRMED:
        each.confirmed = _with_source_file(each, evidence)


def _holds_again(q: Inquiry, experiment: Experiment) -> bool:
    again = [replace(q, repeat=repeat) for repeat in range(1, REPEATS + 1)]
    return all(not q.passes(each.baseline) and experiment.test(each).weight is Weight.CONFIRMED for each in again)


def _with_source_file(each: _Study, evidence: Evidence) -> Evidence:
    """If flags fix the case and its source is not yet known, add the files that need those flags to the evidence."""
    q = each.inquiry
    if evidence.source or not evidence.cure:
        return evidence
    try:
        files = files_needing_flags(q, evidence.cure)
    except XrunError as error:
        each.others.append(Trial(experiment="one file at a time", outcome=Weight.NOT_TRIED, detail=str(error)))
        return evidence
    if not files:
        return evidence
    verb = "needs" if len(files) == 1 else "need"
    return replace(evidence, detail=f"{evidence.detail}. Only {' and '.join(files)} {verb} it", source=files[0])


def _conclusion(each: _Study) -> Explanation:
    trials = [
        Trial(experiment=row.name, outcome=evidence.weight.value, detail=evidence.detail)
        for row, evidence in each.tried
    ]
    best = each.confirmed or _likeliest(each)
    return Explanation(
        cause=best.cause,
        confidence="confirmed" if each.confirmed else "suspected",
        evidence=best.detail,
        source=best.source,
        trials=trials + each.others,
    )


def _likeliest(each: _Study) -> Evidence:
    """Pick the likeliest cause when none was confirmed.

    Self-evident patterns come first, then causes that an experiment supports, then other patterns. A pattern does not
    count if a decisive experiment has ruled out its cause.
    """
    excluded = {row.cause for row, evidence in each.tried if row.decisive and evidence.weight is Weight.RULED_OUT}
    supported = [evidence for _, evidence in each.tried if evidence.weight is Weight.SUPPORTS]
    patterns = [Evidence(Weight.SUPPORTS, found.evidence, found.cause) for found in each.inquiry.case.suspected]
    candidates = [found for found in patterns if found.cause in _SELF_EVIDENT] + supported + patterns
    candidates = [found for found in candidates if found in supported or found.cause not in excluded]
    best = next((found for found in candidates if found.cause != "unknown"), None)
    if each.obstacle:
        detail = f"{best.detail}; {each.obstacle}" if best else each.obstacle
        return Evidence(Weight.SUPPORTS, detail, best.cause if best else "unknown")
    if best is None:
        clues = [found.detail for found in candidates[:2]]
        source = next((found.source for found in candidates if found.source), "")
        return Evidence(Weight.SUPPORTS, "; ".join(["no experiment found the cause", *clues]), "unknown", source)
    untested = [
        f"it could not be tested ({evidence.detail})"
        for row, evidence in each.tried
        if row.cause == best.cause and evidence.weight is Weight.NOT_TRIED
    ]
    return replace(best, detail="; ".join([best.detail, *untested[:1]]))
