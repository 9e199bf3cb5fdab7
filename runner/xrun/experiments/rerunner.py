"""Runs a suite's cases in any cell, each combination once, and judges them against one another."""

import copy
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from xrun.jobs.execution import run_job
from xrun.jobs.judge import Judge
from xrun.matrix.cells import Cell
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, Status
from xrun.session import Session
from xrun.suites.base import Hooks, Job, Observation
from xrun.suites.plan import Plan

_MOST_ISOLATED = 32
"""Up to this many cases get a process each."""


@dataclass(kw_only=True)
class Rerun(Observation):
    """The observation of a case that was run again, with the cell that it ran in."""

    cell: Cell
    facts: CellResult

    @property
    def ending(self) -> tuple[object, ...]:
        """How it ended, less what differs from one architecture or run to the next."""
        result = self.result
        if self.ran:
            return ("ran", bool(self.failed_check))
        said = result.message if result.status is Status.FAILED else ""
        return (result.status, result.signal, result.assertion, result.buffer, said)

    def is_same_as(self, other: "Rerun") -> bool:
        """Bit for bit."""
        return (self.ending, self.outputs) == (other.ending, other.outputs)


@dataclass
class _Variant:
    lock: threading.Lock = field(default_factory=threading.Lock)
    seen: dict[str, Rerun] = field(default_factory=dict)


class Rerunner:
    def __init__(self, session: Session, plan: Plan, reference: str, *, isolates: bool = True) -> None:
        """`reference` names the cell that calls a kernel's `reference=` function."""
        self._isolates = isolates
        self.session, self.plan, self._reference = session, plan, reference
        self._judge = Judge(session.spool, check_stop=session.check_interrupted)

    def with_plan(self, plan: Plan, *, isolates: bool = True) -> "Rerunner":
        return Rerunner(self.session, plan, self._reference, isolates=isolates)

    def job(self, cell: Cell, cases: Iterable[str]) -> Job:
        names = frozenset(cases)
        return Job(
            cell=cell,
            plan=self.plan,
            only=None if WHOLE_SUITE in names else names,
            as_reference=cell.name == self._reference,
            isolate=self._isolates and len(names) <= _MOST_ISOLATED,
        )

    def afresh(self, cell: Cell, cases: Iterable[str], hooks: Hooks | None = None) -> dict[str, Rerun]:
        names = list(cases)
        job_result = run_job(self.session, self.job(cell, names), hooks)

        def rerun(name: str) -> Rerun:
            gone = CaseResult(cell=cell.name, suite=self.plan.name, case=name, status=Status.ERROR)
            gone.message = "this cell has no such case"
            found = job_result.observations.get(name) or job_result.observations.get(WHOLE_SUITE) or Observation(gone)
            return Rerun(
                *(getattr(found, each.name) for each in fields(Observation)), cell=cell, facts=job_result.facts
            )

        return {name: rerun(name) for name in names}

    def see(self, cell: Cell, case: str, along: Iterable[str] = (), repeat: int = 0) -> Rerun:
        """`along` are cases that will be asked for too, and so share the build. Each `repeat` runs anew."""
        variant = self.session.once_for((self, cell, repeat), _Variant)
        with variant.lock:
            if case not in variant.seen:
                variant.seen |= self.afresh(cell, {case, *along} - variant.seen.keys())
            return variant.seen[case]

    def judged(self, seen: Rerun, reference: Rerun | None, judge: Judge | None = None) -> CaseResult:
        """Its result as a run would give it. With no reference, it is held against `expect` alone."""
        return self._judged(self.plan, seen, reference or seen, judge or self._judge, own=reference is None)

    def alike(self, seen: Rerun, other: Rerun) -> bool:
        """Whether they end in the same way, with outputs that are within tolerance of each other."""
        if seen.ending != other.ending or seen.is_same_as(other):
            return seen.is_same_as(other)
        result = self._judged(self._plain_plan, seen, other, self._judge, own=False)
        return all(each.against and not each.problem for each in result.outputs)

    @cached_property
    def _plain_plan(self) -> Plan:
        return self.plan.without_expect()

    def _judged(self, plan: Plan, seen: Rerun, reference: Rerun, judge: Judge, *, own: bool) -> CaseResult:
        observation = replace(seen, result=copy.deepcopy(seen.result))
        # The judge takes a cell of the same name for the reference itself, and an experiment keeps its cell's name.
        name = reference.cell.name + (" as it was" if not own and reference.cell.name == seen.cell.name else "")
        job = Job(cell=seen.cell, plan=plan)
        return judge.judge(job, [observation], lambda _: iter([(name, reference)]))[0]


def is_fine(result: CaseResult) -> bool:
    return result.status.is_pass or result.status is Status.REFERENCE
