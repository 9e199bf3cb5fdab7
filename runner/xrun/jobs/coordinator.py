"""Runs a schedule's jobs in parallel, and judges each job as soon as it ends."""

import shutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from xrun.backends.base import is_plainly_local
from xrun.jobs.debugger import debuggable, gdb_for
from xrun.jobs.execution import run_job
from xrun.jobs.judge import WITHOUT_REFERENCE, Candidates, Judge
from xrun.jobs.known import Failure, excuse_as_seen, excuse_what_varies, failure_of, source_lines
from xrun.jobs.repeats import judge_repeats
from xrun.jobs.selection import Schedule, Selection, references_for, sweeps_of
from xrun.jobs.skips import add_gaps_for_missing_modules, add_gaps_for_skips, mark_uncompared, unexplained_skips
from xrun.record.folder import keep_build_log
from xrun.record.known import covers
from xrun.record.missing import missing_case
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, Status, grouped
from xrun.session import Session
from xrun.suites.base import Hooks, Job, JobResult, Observation
from xrun.suites.plan import MakesInputs
from xrun.warning_kinds import WarningKind

Execute = Callable[[Job], JobResult]

MOST_RECHECKS = 200
MOST_BACKTRACES = 3
"""The most backtraces that a run takes for one job. `xrun explain` can take more afterwards."""


class Coordinator:
    def __init__(
        self,
        session: Session,
        schedule: Schedule,
        judge: Judge,
        *,
        fail_fast: bool,
        repeat: int = 1,
        cluster: tuple[Execute, int] | None = None,
    ) -> None:
        """`cluster` is a function that runs a job on a cluster, with the number of jobs to submit at a time."""
        self.session, self._schedule, self.judge, self._fail_fast = session, schedule, judge, fail_fast
        self.execute: Execute = cluster[0] if cluster else partial(run_job, session)
        self.width = cluster[1] if cluster else session.jobs
        self._repeat = repeat
        self._clustered = cluster is not None
        self.facts: dict[str, CellResult] = {}
        self.compiled: dict[str, dict[str, str]] = {}
        """For each suite, the digests of the files that its builds read, by path."""
        self._facts_lock = threading.Lock()
        self.mistakes: list[str] = []

    def run(self, selection: Selection) -> list[CaseResult]:
        """Run all the jobs and then the selected sweeps. Return the results in the schedule's order."""
        jobs = self._schedule.jobs
        self.session.listener.planned(len(jobs))
        # Reference jobs start first, because the others need their outputs. The two extra threads keep the `-j` slots
        # busy while other threads wait for a lock.
        ordered = sorted(jobs, key=lambda job: not job.as_reference)
        results = self.session.map(self._run_and_judge, ordered, self.width + 2)
        by_job = {job.name: cases for job, cases in zip(ordered, results, strict=True)}
        for plan, own in grouped(jobs, lambda job: job.plan).items():
            for case in dict.fromkeys(name for job in own for name in sweeps_of(job, selection)):
                assert isinstance(plan, MakesInputs)
                sweeping = [job for job in own if job.wants(case)]
                swept = plan.run_sweep(case, sweeping, references_for(case, self._schedule.references[plan.name]), self)
                for job, result in zip(sweeping, swept, strict=True):
                    by_job[job.name].append(result)
                    self._excuse_as_seen(job, [result], {})
                    self._stop_if_finding(result)
        return [case for job in jobs for case in by_job[job.name]]

    def _observed(self, job: Job) -> JobResult:
        """Return a job's result. The job runs only once, even if it is a reference that many other jobs ask for."""
        return self.session.once_for(job.name, self._observe, job)

    def _observe(self, job: Job) -> JobResult:
        job = replace(job, runs_again=self._repeat > 1)
        if self._clustered:
            return self.execute(job)
        return run_job(self.session, job, Hooks(after_case=self._stop_if_unexpected))

    def _stop_if_unexpected(self, result: CaseResult) -> None:
        """Apply `--fail-fast` to a case that has just ended, unless a `known` entry may yet excuse it."""
        if self._fail_fast and not any(covers(entry, result) for entry in self.judge.known):
            self._stop_if_finding(result)

    def _stop_if_finding(self, result: CaseResult) -> None:
        if self._fail_fast and result.is_open_finding:
            self.session.stop.set()

    def _candidates(self, job: Job, observations: list[Observation]) -> Candidates:
        """Return a function that yields a case's observation in each possible reference cell.

        A cell that is not part of the run only runs if the caller reaches it. For a test that judges itself, it is not
        even offered, unless the test has left something to compare: a file, or a failure that its script has hidden.
        """
        references = self._schedule.references[job.plan.name]
        scheduled = list(filter(self._is_scheduled, references))
        needs_all = job.plan.needs_reference(None) or not job.plan.tests_judge_themselves
        in_need = {
            each.result.case
            for each in observations
            if each.outputs or any(warning.kind == WarningKind.HIDDEN_FAILURE for warning in each.result.raised)
        }

        def candidates(case: str) -> Iterator[tuple[str, Observation | None]]:
            for each in references_for(case, references if needs_all or case in in_need else scheduled):
                yield each.cell.name, self._observed(each).observations.get(case)

        return candidates

    def _missing(self, job: Job, job_result: JobResult) -> list[CaseResult]:
        """The cases that the job should have had, and that the run's other jobs cannot show it to lack."""
        if job.only and not self._is_reference(job):
            why = "missing: an earlier run had this case, and this cell does not have it now"
            expected = (
                sorted(job.only - set(job.cases() or ())) if job.cases() is None or job.plan.has_sub_tests else []
            )
            return [job.result(name, Status.ERROR, why) for name in expected if not job_result.observation_of(name)]
        listing = self._schedule.listings.get(job.plan.name)
        if listing is None or WHOLE_SUITE in job_result.observations or self.session.stop.is_set():
            return []
        names = listing.cases() or self.session.once_for(listing.name, self._listed, listing)
        lacking = (name for name in names if listing.wants(name) and not job_result.observation_of(name))
        suite = job.plan.suite
        found = (
            missing_case(job.cell.name, job.plan.name, name, listing.cell.name, suite.optional) for name in lacking
        )
        # With `missing` set, they would be replaced by those that follow from the other jobs.
        return [replace(case, missing=False) for case in found]

    def _listed(self, listing: Job) -> list[str]:
        """The cases that a job would have. There are none if it cannot be configured."""
        return [name for name in self.execute(listing).observations if name != WHOLE_SUITE]

    def _run_and_judge(self, job: Job) -> list[CaseResult]:
        job_result = self._observed(job)
        observations = list(job_result.observations.values())
        candidates = self._candidates(job, observations)
        if self._repeat > 1:
            further_runs = (self.execute(replace(job, runs_again=True)) for _ in range(self._repeat - 1))
            cases = judge_repeats(self.judge, job, observations, further_runs, candidates)
        else:
            cases = self.judge.judge(job, observations, candidates)
        self._add_gaps(job, cases, job_result, candidates)
        self._excuse_as_seen(job, cases, job_result.observations)
        cases += self._missing(job, job_result)
        for case in cases:
            self._stop_if_finding(case)
        if findings := [each for each in observations if each.result.status.is_finding]:
            self._check_order_dependence(job, findings)
        self.session.listener.finished(job.name, cases)
        self._add_backtraces(job, job_result, findings)
        self.mistakes += [each.result.message for each in observations if each.mistake]
        self._add_facts(job, job_result)
        if not self._is_reference(job):
            job_result.observations = {}
        return cases

    def _add_gaps(self, job: Job, cases: list[CaseResult], job_result: JobResult, candidates: Candidates) -> None:
        for case in cases:
            if case.status is Status.ERROR and case.message.startswith(WITHOUT_REFERENCE):
                mark_uncompared(case, candidates)
        if skipped := unexplained_skips(job, job_result):
            names = frozenset(case.case for case in skipped)
            for reference in self._references_for_skips(job):
                # A reference that the run does not have is asked only about these cases.
                is_run = self._is_scheduled(reference)
                theirs = (
                    self._observed(reference)
                    if is_run
                    else self.session.once_for((reference.name, names), self._observe_some, reference, names)
                )
                add_gaps_for_skips(skipped, theirs, reference.cell.name)
            add_gaps_for_missing_modules(skipped)

    def _references_for_skips(self, job: Job) -> list[Job]:
        """The reference cell's job, and that of the same target with this job's profile if the run has it."""
        references = self._schedule.references[job.plan.name]
        alike = (each for each in references[1:] if each.cell.target_name == references[0].cell.target_name)
        twins = [each for each in alike if each.cell.profile_name == job.cell.profile_name and self._is_scheduled(each)]
        return [each for each in (*references[:1], *twins) if each.name != job.name]

    def _is_scheduled(self, job: Job) -> bool:
        return any(job is each for each in self._schedule.jobs)

    def _observe_some(self, job: Job, names: frozenset[str]) -> JobResult:
        return self.execute(replace(job, only=names))

    def _excuse_as_seen(self, job: Job, cases: list[CaseResult], observations: dict[str, Observation]) -> None:
        def failures_in(results: list[CaseResult], seen: dict[str, Observation]) -> dict[str, Failure]:
            return {
                case.case: failure_of(case, seen.get(case.case), source_lines(self.session, job.plan))
                for case in results
                if case.status.is_finding
            }

        def run_again(names: frozenset[str]) -> dict[str, Failure]:
            seen = self._observe_some(job, names).observations
            again = list(seen.values())
            return failures_in(self.judge.without_records().judge(job, again, self._candidates(job, again)), seen)

        failures, findings = failures_in(cases, observations), [case for case in cases if case.status.is_finding]
        for case in findings:
            case.symptom = failures[case.case].text()
        excuse_what_varies(excuse_as_seen(self.judge.known, findings), failures, run_again)

    def _add_facts(self, job: Job, job_result: JobResult) -> None:
        """Merge a job's facts into those of its cell. A cell's jobs can end in any order, and in different threads."""
        own_notes = [*job_result.facts.notes, *(f"{job.plan.name}: {note}" for note in job_result.notes)]
        ours = replace(job_result.facts, notes=own_notes, raised=job_result.raised)
        ours.software = {job.plan.name: job_result.software} if job_result.software else {}
        if job_result.log and self.judge.folder:
            log = keep_build_log(self.judge.folder, job.cell.name, job.plan.name, "\n".join(job_result.log))
            ours.build_logs = {job.plan.name: log}
        with self._facts_lock:
            self.compiled.setdefault(job.plan.name, {}).update(job_result.compiled)
            known = self.facts.get(job.cell.name, ours)
            facts = known if known.compiler or not ours.compiler else ours
            self.facts[job.cell.name] = facts.with_remarks_of(known, ours)

    def _is_reference(self, job: Job) -> bool:
        return any(job is each for each in self._schedule.references[job.plan.name])

    def _check_order_dependence(self, job: Job, findings: list[Observation]) -> None:
        """Run each finding that shared a process again by itself, since an earlier case may be the one at fault."""
        shared = {each.result.case: each.result for each in findings if each.shared_process}
        if not shared or self.session.stop.is_set():
            return
        alone = replace(job, only=frozenset(list(shared)[:MOST_RECHECKS]), isolate=True)
        again = list(self.execute(alone).observations.values())
        for result in Judge(self.session.spool).judge(alone, again, self._candidates(job, again)):
            if result.status.is_pass or result.status is Status.REFERENCE:
                shared[result.case].mark_order_dependent()

    def _add_backtraces(self, job: Job, job_result: JobResult, findings: list[Observation]) -> None:
        """Take a backtrace for each distinct crash, but only where that costs about a second.

        That is the case if GDB is installed on this machine and nothing large has to be built again.
        """
        cell = debuggable(job.cell)
        is_quick = job.plan.studied.is_quick_to_debug(rebuilds=cell != job.cell)
        is_local = not self._clustered and is_plainly_local(job.cell.with_default_backend(job_result.facts.backend))
        if job.cell.is_vulkan or not (is_quick and is_local and shutil.which(gdb_for(cell))):
            return
        crashes = [each.result for each in findings if each.result.status is Status.CRASHED and not each.result.known]
        distinct = grouped(crashes, lambda result: (result.kernel, result.assertion or result.signal))
        for result, *_ in list(distinct.values())[:MOST_BACKTRACES]:
            traced = run_job(self.session, replace(job, cell=cell, only=frozenset([result.case]), debugger="backtrace"))
            observation = traced.observations.get(result.case)
            result.backtrace = observation.result.backtrace if observation else []
