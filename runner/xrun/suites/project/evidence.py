"""Asks of a test that has exited 0 whether anything shows that it tested the cell, and found nothing wrong."""

import re
from collections.abc import Iterator
from itertools import islice
from posixpath import basename
from typing import TYPE_CHECKING

from xrun.compare.symptoms import of_complaints
from xrun.phrases import plural, some_of
from xrun.record.model import Extent, RaisedWarning, Status
from xrun.suites.base import JobContext, Observation
from xrun.suites.exits import failure_lost_in_pipe
from xrun.suites.project.frameworks import NEVER_RAN
from xrun.suites.project.totals import without_colour
from xrun.warning_kinds import WarningKind

if TYPE_CHECKING:
    from xrun.suites.project.collecting import FinishedTest

_NO_SUB_TEST = "its program ran no sub-test"
_FAILED = re.compile(r"\bFAIL(S|ED|URES?)?\b")
_SKIPPED = re.compile(r"\bSKIP(PED|PING)?\b|^\W*[Ss]kip(ped|ping)?\b")
_NONE_OF_THEM = re.compile(r"(?i)\b(0|no) (\w+ )?(FAIL|SKIP)\w*|(FAIL|SKIP)\w*[:= ]+0\b")
_MOST_LINES = 20
_LONGEST_LINE = 500


def unreported_failure(context: JobContext, done: "FinishedTest") -> str:
    """Say how the test has failed in spite of its exit status, or return ""."""
    if WarningKind.HIDDEN_FAILURE in context.suite.allow or context.job.debugger:
        return ""
    if lost := failure_lost_in_pipe(done.script, done.exits):
        return f"{lost.command} {lost.how}, which the pipe after it hid"
    # A script may expect a program to fail, and then it is the program's own status that tells.
    if any(each.status != 0 for each in done.exits):
        return ""
    if done.exited_early:
        return "the program exited with status 0 before its sub-tests had ended"
    failed = [each.name for run in done.framework_runs for each in run if each.outcome == "failed"]
    return f"the program exited with status 0, although {some_of(failed, 3)} failed" if failed else ""


def _lines_with(word: re.Pattern[str], printed: str, *parts: str) -> list[str]:
    # A plain search for `parts` of the word comes first, since it is many times faster in a long output.
    lines = without_colour(printed).splitlines() if any(part in printed for part in parts) else []
    short = (line.strip() for line in filter(word.search, lines) if len(line) < _LONGEST_LINE)
    return list(islice((line for line in short if word.search(_NONE_OF_THEM.sub("", line))), _MOST_LINES))


def extent_of(done: "FinishedTest", printed: str) -> Extent | None:
    ran = (each.name for run in done.framework_runs for each in run if each.name and each.outcome != "skipped")
    extent = Extent(
        programs=sorted({basename(each.program) for each in done.exits}),
        calls=len(done.exits),
        sub_tests=sorted(set(ran)),
        unnamed=done.totals.ran,
        left_out=done.totals.left_out,
        failures=[*(["a failing exit status"] if done.ending.code else []), *_lines_with(_FAILED, printed, "FAIL")],
        skips=_lines_with(_SKIPPED, printed, "SKIP", "kip"),
    )
    return None if extent == Extent() else extent


def require_evidence(context: JobContext, observation: Observation, done: "FinishedTest") -> None:
    """Count a test that passed as skipped, with a gap, unless some of the cell's code ran in it."""
    if not observation.ran or observation.failed_check or context.job.debugger:
        return
    outcomes = {each.outcome for run in done.framework_runs for each in run}
    skips = [each.message for run in done.framework_runs for each in run if each.outcome == "skipped"]
    if not observation.result.expected_to_fail:
        observation.result.raised += _failures_passed_over(context, done)
    if not done.started_target:
        # That it ran an interpreter of the host's says more, and `allow` may name that kind.
        is_explained = any(each.kind == WarningKind.HOST_INTERPRETER for each in observation.result.raised)
        remedy = "Start such a program by its path, as in ./NAME, or leave the test out."
        _count_as_skipped(observation, "it started no program that was built for the cell")
        if not is_explained:
            observation.result.raised.append(
                context.warning(WarningKind.PROGRAM_NOT_RUN, observation.result.message, remedy)
            )
    elif outcomes == {"skipped"} and NEVER_RAN not in skips:
        _count_as_skipped(observation, " ".join(skips[0].split())[:300] or "the program reports it as skipped")
    elif done.totals.has_none or any(all(each.message == NEVER_RAN for each in run) for run in done.framework_runs):
        remedy = "See whether its filter still matches, or its global set-up skips."
        observation.result.raised.append(context.warning(WarningKind.PROGRAM_NOT_RUN, _NO_SUB_TEST, remedy))
        if "passed" not in outcomes:
            _count_as_skipped(observation, _NO_SUB_TEST)


def _failures_passed_over(context: JobContext, done: "FinishedTest") -> Iterator[RaisedWarning]:
    """A test may be meant to print these, as one of a test framework is. So they are gaps, and no findings."""
    failed = sorted(each.name for run in done.framework_runs for each in run if each.outcome == "failed")
    if failed and not done.ending.ok:
        message = f"{some_of(failed, 3)} failed, and the test's own rule passed it all the same"
        yield context.warning(WarningKind.HIDDEN_FAILURE, message, about=failed)
    elif done.totals.failed and done.ending.ok and not any(each.status for each in done.exits):
        message = f"it reports {plural(done.totals.failed, 'failed sub-test')}, and exited with status 0 all the same"
        about = [f"{done.totals.failed} failed", f"its messages #{of_complaints(done.both.text)}"]
        yield context.warning(WarningKind.HIDDEN_FAILURE, message, "Return the framework's result from `main`.", about)


def _count_as_skipped(observation: Observation, why: str) -> None:
    observation.ran, observation.outputs = False, ()
    observation.result.status, observation.result.message, observation.result.check = Status.SKIPPED, why, ""
