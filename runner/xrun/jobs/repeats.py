"""Judges the runs of `--repeat`. A case whose result varies is a finding, and is marked as flaky."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace

from xrun.jobs.judge import Candidates, Judge
from xrun.record.model import CaseResult, Status
from xrun.suites.base import Job, JobResult, Observation

_FIRST_RUN = "its first run"


def judge_repeats(
    judge: Judge, job: Job, first: list[Observation], further: Iterable[JobResult], candidates: Candidates
) -> list[CaseResult]:
    """Return a result for each case: that of its first run, unless a later run is worse.

    Outputs vary only if they are further from the first run's than the tolerance allows.
    """
    by_case, draft = {each.result.case: each for each in first}, judge.without_records()
    against_itself = replace(job, plan=job.plan.without_expect())

    def first_run(case: str) -> Iterator[tuple[str, Observation]]:
        yield _FIRST_RUN, by_case[case]

    def drafted(as_job: Job, observation: Observation, against: Candidates) -> CaseResult:
        return draft.judge(as_job, [replace(observation, result=deepcopy(observation.result))], against)[0]

    firsts = {name: drafted(job, each, candidates) for name, each in by_case.items()}
    worse: dict[str, Observation] = {}
    drifted: dict[str, Observation] = {}
    varied, runs = Counter[str](), 1
    for job_result in further:
        runs += 1
        for name, original in by_case.items():
            absent = Observation(job.result(name, Status.ERROR, "missing: its first run had this case"))
            again = job_result.observations.get(name) or absent
            now, before = drafted(job, again, candidates).status, firsts[name].status
            if _rank(now) > _rank(before):
                worse.setdefault(name, again)
            again = replace(
                again, outputs=tuple(each for each in again.outputs if each.name not in firsts[name].left_out)
            )
            if again.ran and original.ran and drafted(against_itself, again, first_run).status is Status.DIFFERS:
                drifted.setdefault(name, again)
                varied[name] += 1
            elif Status.ERROR not in (now, before) and _outcome(now) != _outcome(before):
                varied[name] += 1
    results = judge.judge(job, [worse.get(name, each) for name, each in by_case.items()], candidates)
    for index, result in enumerate(results):
        if (name := result.case) in drifted and not result.status.is_finding:
            result = results[index] = judge.judge(against_itself, [drifted[name]], first_run)[0]
        if varied[name]:
            _mark_flaky(result, varied[name], runs)
    return results


def _rank(status: Status) -> int:
    return 3 if status.is_finding else {Status.ERROR: 2, Status.SKIPPED: 1}.get(status, 0)


def _outcome(status: Status) -> str:
    return status if _rank(status) else "passed"


def _mark_flaky(result: CaseResult, varied: int, runs: int) -> None:
    result.flaky = True
    if _rank(result.status) < _rank(Status.ERROR):
        result.status, result.message = Status.FAILED, "it is skipped in some runs and not in others"
    result.message = f"flaky: {result.message}"
    result.notes.append(f"flaky: {varied} of {runs} runs had another result than the first")
