"""Runs a suite's cases again in any cell, caches the results, and compares them with one another."""

import copy
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from xrun.jobs.execution import run_job
from xrun.jobs.judge import Judge
from xrun.matrix.cells import Cell
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, Status
from xrun.session import Session
from xrun.suites.base import Hooks, Job, Observation
from xrun.suites.plan import Plan
from xrun.suites.programs import Program

_MOST_ISOLATED = 32
"""A job with at most this many cases runs each of them in a process of its own."""


@dataclass(kw_only=True)
class Rerun(Observation):
    """The observation of a case that was run again, with the cell that it ran in."""

    cell: Cell
    facts: CellResult
    built: list[str] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    build_log: str = ""
    took: float = 0.0
    """The seconds that its whole job took."""

    @property
    def ending(self) -> tuple[object, ...]:
        """How the case ended, without the details that vary between architectures or from run to run."""
        result = self.result
        if self.ran:
            return ("ran", bool(self.failed_check))
        message = result.message if result.status is Status.FAILED else ""
        return (result.status, result.signal, result.assertion, result.buffer, message)

    def is_same_as(self, other: "Rerun") -> bool:
        """Whether both ended in the same way, with outputs that are identical bit for bit."""
        return (self.ending, self.outputs) == (other.ending, other.outputs)


class Rerunner:
    def __init__(
        self,
        session: Session,
        plan: Plan,
        references: Collection[str],
        *,
        isolates: bool = True,
        for_experiments: bool = False,
    ) -> None:
        """`references` names the reference cells, of which one calls a kernel's `reference=` function.

        With `isolates`, each case gets a process of its own, unless the job has very many. `for_experiments` keeps
        the builds for the session, and fills in each rerun's `programs`.
        """
        self._isolates, self._for_experiments = isolates, for_experiments
        self.session, self.plan, self._references = session, plan, references
        self._judge = Judge(session.spool, check_stop=session.check_interrupted)

    def with_plan(self, plan: Plan, *, isolates: bool = True) -> "Rerunner":
        return Rerunner(self.session, plan, self._references, isolates=isolates)

    def job(self, cell: Cell, cases: Iterable[str]) -> Job:
        names = frozenset(cases)
        return Job(
            cell=cell,
            plan=self.plan,
            only=None if WHOLE_SUITE in names else names,
            as_reference=cell.name in self._references,
            isolate=self._isolates and len(names) <= _MOST_ISOLATED,
            runs_again=self._for_experiments,
            describes_programs=self._for_experiments,
        )

    def run_uncached(self, cell: Cell, cases: Collection[str], hooks: Hooks | None = None) -> dict[str, Rerun]:
        """Run the cases as one job, even if they have run before, and return a rerun for each of them."""
        began = time.monotonic()
        job_result = run_job(self.session, self.job(cell, cases), hooks)
        took, log, reruns = time.monotonic() - began, "\n".join(job_result.log), {}
        for name in cases:
            absent = CaseResult(cell=cell.name, suite=self.plan.name, case=name, status=Status.ERROR)
            absent.message = "this cell has no such case"
            found = job_result.observation_of(name) or Observation(absent)
            values = (getattr(found, each.name) for each in fields(Observation))
            reruns[name] = Rerun(
                *values,
                cell=cell,
                facts=job_result.facts,
                built=job_result.built,
                programs=job_result.programs,
                build_log=log,
                took=took,
            )
        return reruns

    def run_cached(self, cell: Cell, case: str, batch: Iterable[str], repeat: int = 0) -> Rerun:
        """Run a case in a cell, or return the result from an earlier call.

        `batch` names the cases that will be asked for too. They run in the same job, and so share its build. Each
        value of `repeat` has a cache of its own, so a new value makes the case run again.
        """
        key = (self, cell, repeat)
        with self.session.once_for(key, threading.Lock):
            cached = self.session.once_for(key, dict[str, Rerun])
            if case not in cached:
                cached.update(self.run_uncached(cell, {case, *batch} - cached.keys()))
            return cached[case]

    def judged(self, rerun: Rerun, reference: Rerun | None, judge: Judge | None = None) -> CaseResult:
        """The result that a run would give this rerun. With no reference, it is compared with `expect` alone."""
        observation = replace(rerun, result=copy.deepcopy(rerun.result))
        name = (reference or rerun).cell.name
        if reference and name == rerun.cell.name:
            # An experiment's cell keeps the name of the original. Under that name, the judge would take the rerun to
            # be the reference itself, and compare nothing.
            name += " as it was"
        job = Job(cell=rerun.cell, plan=self.plan)
        return (judge or self._judge).judge(job, [observation], lambda _: iter([(name, reference or rerun)]))[0]

    def alike(self, rerun: Rerun, other: Rerun) -> bool:
        """Whether they end in the same way, with outputs that are within tolerance of each other."""
        if rerun.ending != other.ending or rerun.is_same_as(other):
            return rerun.is_same_as(other)
        result = self._without_expect.judged(rerun, other)
        return all(each.against and not each.problem for each in result.outputs)

    @cached_property
    def _without_expect(self) -> "Rerunner":
        return self.with_plan(self.plan.without_expect())


def is_ok(result: CaseResult) -> bool:
    """Whether a case passed, or ran as the reference."""
    return result.status.is_pass or result.status is Status.REFERENCE
