"""The gaps of cases that were not tested in one cell, although another cell shows that they could have been."""

import re

from xrun.compare.symptoms import steady
from xrun.globs import matches_case
from xrun.jobs.judge import Candidates
from xrun.record.model import CaseResult, RaisedWarning, Status
from xrun.suites.base import Job, JobResult
from xrun.suites.plan import MakesInputs
from xrun.warning_kinds import WarningKind


def unexplained_skips(job: Job, job_result: JobResult) -> list[CaseResult]:
    """The tests that skipped themselves. A kernel does not: its description says which cells it is for."""
    suite = job.plan.suite
    if isinstance(job.plan, MakesInputs) or WarningKind.SKIPPED in suite.allow:
        return []
    seen = job_result.observations.values()
    skipped = (each.result for each in seen if each.result.status is Status.SKIPPED and not each.is_meant_to_skip)
    return [case for case in skipped if not case.has_gap and not matches_case(case.case, suite.optional, case.parent)]


def add_gaps_for_skips(skipped: list[CaseResult], reference: JobResult, cell: str) -> None:
    for case in skipped:
        theirs = reference.observations.get(case.case) if case.parent else reference.observation_of(case.case)
        if theirs and theirs.result.status not in (Status.SKIPPED, Status.UNBUILT, Status.ERROR) and not case.has_gap:
            why = steady(case.message)[:100] or "no reason is given"
            gap = RaisedWarning(
                kind=WarningKind.SKIPPED,
                message=f"skipped ({why}), but run in {cell}",
                remedy="If that is meant, list it under the suite's `optional`.",
                # The reason may have a figure that varies, such as the free memory.
                about=(re.sub(r"\b\d+\.\d+|\b\d{4,}", "N", why),),
            )
            case.raised.append(gap)


def add_gaps_for_missing_modules(skipped: list[CaseResult]) -> None:
    """Such a test skips itself in every cell, although it may well run in the user's own Python."""
    for case in skipped:
        if not case.has_gap and (found := re.search(r"could not import '([\w.]+)", case.message)):
            gap = RaisedWarning(
                kind=WarningKind.SKIPPED,
                message=f"skipped, since the cell's Python could not import {found[1]}",
                remedy="Name it under `packages` or `wheels`, or list the test under the suite's `optional`.",
                about=(f"no {found[1]}",),
            )
            case.raised.append(gap)


def mark_uncompared(case: CaseResult, candidates: Candidates) -> None:
    """Turn the error of a case that has no reference into a gap, if it is the test that went wrong in the reference."""
    if not any(
        theirs and theirs.result.status is Status.ERROR and not theirs.ran for _, theirs in candidates(case.case)
    ):
        case.status = Status.SKIPPED
        gap = RaisedWarning(
            kind=WarningKind.NOTHING_COMPARED,
            message="it ran, but failed or was skipped in the reference cell, so its output was not compared",
            about=("no reference",),
        )
        case.raised.append(gap)
