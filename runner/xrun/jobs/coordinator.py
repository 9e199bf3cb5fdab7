"""Runs a schedule's jobs in parallel, and judges each as it ends."""

import shutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from xrun.jobs.debugger import debuggable, gdb_for
from xrun.jobs.execution import run_job
from xrun.jobs.judge import Judge
from xrun.jobs.selection import Schedule, Selection, sweeps_of
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, Status
from xrun.record.verdict import covers
from xrun.registry import backend_named
from xrun.session import Session
from xrun.suites.base import Hooks, Job, JobResult, Observation

Execute = Callable[[Job], JobResult]

MOST_RECHECKS = 200
MOST_BACKTRACES = 3
"""For each job. `xrun explain` gets the others."""


class Coordinator:
    def __init__(
        self,
        session: Session,
        schedule: Schedule,
        judge: Judge,
        *,
        fail_fast: bool,
        cluster: tuple[Execute, int] | None = None,
    ) -> None:
        """`cluster` runs a job elsewhere, and says how many it can run at once."""
        self.session, self._schedule, self.judge, self._fail_fast = session, schedule, judge, fail_fast
        self.execute: Execute = cluster[0] if cluster else partial(run_job, session)
        self.width = cluster[1] if cluster else session.jobs
        self._clustered = cluster is not None
        self.facts: dict[str, CellResult] = {}
        self.compiled: dict[str, dict[str, str]] = {}
        """By suite, what its jobs' builds read."""
        self._facts_lock = threading.Lock()
        self.mistakes: list[str] = []

    def run(self, selection: Selection) -> list[CaseResult]:
        jobs = self._schedule.jobs
        self.session.listener.planned(len(jobs))
        # References first, since the others wait for them. Spare threads fill the slots while others wait for a lock.
        ordered = sorted(jobs, key=lambda job: not job.as_reference)
        results = self.session.map(self._judged, ordered, self.width + 2)
        by_job = {job.name: cases for job, cases in zip(ordered, results, strict=True)}
        for plan in dict.fromkeys(job.plan for job in jobs):
            own = [job for job in jobs if job.plan is plan]
            for case in dict.fromkeys(name for job in own for name in sweeps_of(job, selection)):
                sweeping = [job for job in own if job.wants(case)]
                swept = plan.run_sweep(case, sweeping, self._schedule.references[plan.name], self)
                for job, result in zip(sweeping, swept, strict=True):
                    by_job[job.name].append(result)
                    self._stop_at(result)
        return [case for job in jobs for case in by_job[job.name]]

    def _observed(self, job: Job) -> JobResult:
        """A reference's job runs once, whichever job needs it first."""
        return self.session.once_for(job.name, self._observe, job)

    def _observe(self, job: Job) -> JobResult:
        if self._clustered:
            return self.execute(job)
        return run_job(self.session, job, Hooks(after_case=self._stop_early))

    def _stop_early(self, result: CaseResult) -> None:
        if self._fail_fast and not any(covers(entry, result) for entry in self.judge.known):
            self._stop_at(result)

    def _stop_at(self, result: CaseResult) -> None:
        if self._fail_fast and result.is_open_finding:
            self.session.stop.set()

    def _candidates(self, suite: str, case: str) -> Iterator[tuple[str, Observation | None]]:
        for job in self._schedule.references[suite]:
            yield job.cell.name, self._observed(job).observations.get(case)

    def _judged(self, job: Job) -> list[CaseResult]:
        job_result = self._observed(job)
        observations = list(job_result.observations.values())
        cases = self.judge.judge(job, observations, partial(self._candidates, job.plan.name))
        if (
            job.only
            and job.plan.cases(job.cell) is None
            and WHOLE_SUITE not in job_result.observations
            and not self._is_reference(job)
        ):
            gone = "missing: an earlier run had this case, and this cell does not have it now"
            cases += [
                job.result(name, Status.ERROR, gone) for name in sorted(job.only - job_result.observations.keys())
            ]
        for case in cases if self._fail_fast else ():
            self._stop_at(case)
        if findings := [each for each in observations if each.result.status.is_finding]:
            self._recheck(job, findings)
            self._trace(job, job_result, findings)
        self.mistakes += [each.result.message for each in observations if each.mistake]
        self._add_facts(job, job_result)
        self.session.listener.finished(job.name, cases)
        if not self._is_reference(job):
            job_result.observations = {}
        return cases

    def _add_facts(self, job: Job, job_result: JobResult) -> None:
        """A cell's jobs end in any order, and in several threads."""
        own_notes = [*job_result.facts.notes, *(f"{job.plan.name}: {note}" for note in job_result.notes)]
        ours = replace(job_result.facts, notes=own_notes, raised=job_result.raised)
        with self._facts_lock:
            self.compiled.setdefault(job.plan.name, {}).update(job_result.compiled)
            known = self.facts.get(job.cell.name, ours)
            facts = known if known.compiler or not ours.compiler else ours
            self.facts[job.cell.name] = facts.with_remarks_of(known, ours)

    def _is_reference(self, job: Job) -> bool:
        return any(job is each for each in self._schedule.references[job.plan.name])

    def _recheck(self, job: Job, findings: list[Observation]) -> None:
        """An earlier case in the same process may be the one at fault."""
        shared = {each.result.case: each.result for each in findings if each.shared_process}
        if not shared or self.session.stop.is_set():
            return
        alone = replace(job, only=frozenset(list(shared)[:MOST_RECHECKS]), isolate=True)
        again = list(self.execute(alone).observations.values())
        for result in Judge(self.session.spool).judge(alone, again, partial(self._candidates, job.plan.name)):
            if result.status.is_pass or result.status is Status.REFERENCE:
                first = shared[result.case]
                first.order_dependent = True
                first.notes.append(
                    "order-dependent: it passes in a process of its own, so an earlier case leaves something behind"
                )

    def _trace(self, job: Job, job_result: JobResult, findings: list[Observation]) -> None:
        """Only where it costs about a second: GDB is at hand, and nothing large has to be built again."""
        cell = debuggable(job.cell)
        is_quick = job.plan.is_quick_to_debug(rebuilds=cell != job.cell)
        is_local = not self._clustered and backend_named(job_result.facts.backend).is_local
        if not (is_quick and is_local and shutil.which(gdb_for(cell))):
            return
        crashes: dict[tuple[str, str], CaseResult] = {}
        for result in (
            each.result for each in findings if each.result.status is Status.CRASHED and not each.result.known
        ):
            crashes.setdefault((result.kernel, result.assertion or result.signal), result)
        for result in list(crashes.values())[:MOST_BACKTRACES]:
            traced = run_job(self.session, replace(job, cell=cell, only=frozenset([result.case]), debugger="backtrace"))
            result.backtrace = (
                traced.observations[result.case].result.backtrace if result.case in traced.observations else []
            )
