"""`--shrink`: finds the smallest failing case of a kernel, and then the simplest inputs with which it still fails.

The plan proposes the candidates. This module runs them, and decides whether they fail in the same way.
"""

from pathlib import Path

from xrun.experiments.stored import StoredRun
from xrun.machines.base import Deadline
from xrun.matrix.cells import Cell
from xrun.record.model import CaseResult, Status
from xrun.repro.reproduction import Reproduction, reproduce
from xrun.suites.plan import MakesInputs, Plan

BUDGET = 120.0
_CAUSED_BY_ZEROING = {"signed-zero", "nan-bits", "flush-to-zero"}
"""Patterns that zeroing some inputs can create by itself. A candidate that gains one shows a different fault."""


def _patterns(result: CaseResult) -> set[str]:
    return {each.cause for each in result.suspected if each.basis == "values"} - {"unknown"}


def fails_alike(result: CaseResult, first: CaseResult) -> bool:
    """Whether a candidate's result shows the same fault as `first`, the result that is being shrunk."""

    def symptom(case: CaseResult) -> tuple[object, ...]:
        wrong = {(each.name, bool(each.nonfinite), bool(each.unwritten)) for each in case.outputs if each.problem}
        message = case.message if case.status is Status.FAILED else ""
        return case.status, case.signal, case.assertion, case.buffer, wrong, message

    before, now = _patterns(first), _patterns(result)
    return symptom(result) == symptom(first) and before <= now and not (now - before) & _CAUSED_BY_ZEROING


def _results(found: Reproduction, plan: Plan, cell: Cell, reference: Cell | None) -> list[CaseResult | None]:
    """Run and judge all the cases of a plan. None stands for one that the reference cell cannot run."""
    rerunner, names = found.rerunner.with_plan(plan, isolates=False), plan.cases(cell) or []
    ours, *theirs = rerunner.session.map(
        lambda each: rerunner.run_uncached(each, names), [cell, *filter(None, [reference])]
    )
    rerunner.session.check()
    if not theirs:
        return [rerunner.judged(ours[name], None) for name in names]
    return [rerunner.judged(ours[name], theirs[0][name]) if theirs[0][name].ran else None for name in names]


def shrunk(stored: StoredRun, case: CaseResult, found: Reproduction, kept: Path) -> tuple[Reproduction, list[str]]:
    """Return the reproduction of the shrunk case, and sentences that tell the user what was done."""
    rerunner, session, cell, deadline = found.rerunner, found.rerunner.session, found.cell, Deadline(BUDGET)
    if found.result.status is Status.TIMEOUT:
        # Shorten the timeout, since each candidate that hangs waits for all of it.
        cell = cell.with_target(timeout=min(cell.timeout(rerunner.plan.suite), 3))
    reference, to_match, ran_out = found.reference.cell if found.reference else None, found.result, False

    def fails(candidates: Plan) -> list[bool]:
        return [
            each is not None and fails_alike(each, to_match) for each in _results(found, candidates, cell, reference)
        ]

    def fails_in_time(candidates: Plan) -> list[bool]:
        nonlocal ran_out
        ran_out = deadline.passed
        return [False for _ in candidates.cases(cell) or ()] if ran_out else fails(candidates)

    whole, own = stored.whole_plan(session, case.suite), rerunner.plan
    assert isinstance(whole, MakesInputs) and isinstance(own, MakesInputs)
    with session.listener.task("shrinking", "looking for a smaller case"):
        plan = whole.smallest_failing(session, case.case, fails) or own
    [name] = plan.cases(cell) or []
    note = f"The smallest case of {case.kernel} that fails in this way is {name}."
    smallest = reproduce(rerunner.with_plan(plan), cell, reference, name, kept)
    if not fails_alike(smallest.result, found.result):
        note = f"No smaller case of {case.kernel} fails in this way by itself."
        plan, name, smallest = own, case.case, found

    # `expect` does not hold for other inputs, so from here on only another cell can say what is right.
    plan, reference = plan.without_expect(), reference or stored.passing_cell(case)
    with session.listener.task("shrinking", "simplifying its inputs"):
        first = _results(found, plan, cell, reference)[0] if reference or not found.rerun.ran else None
        if not first or not first.status.is_finding:
            why = "`expect` holds only for them, and no cell differs from this one"
            return smallest, [note, f"Its inputs stay as they are: {why}."]
        to_match = first
        plan, what_is_left = plan.simplest_failing(session, name, fails_in_time)
    simplest = reproduce(rerunner.with_plan(plan), cell, reference, name, kept)
    if not simplest.result.status.is_finding:
        why = "simpler ones fail only after other calls in the same process"
        return smallest, [note, f"Its inputs stay as they are: {why}."]
    cut = f" (stopped after {BUDGET:g} s)" if ran_out else ""
    inputs = [f"  {line}" for line in plan.describe_inputs(name)]
    return simplest, [note, f"It still fails with {what_is_left}{cut}:", *inputs]
