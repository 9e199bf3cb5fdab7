"""Runs one test of a built project, and collects its stdout and the files that it wrote to $XRUN_OUT."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath

from xrun.compare.symptoms import of_complaints
from xrun.machines.base import Capture, Command, Content, Deadline, Ending
from xrun.passed import revealed
from xrun.platforms.loader import LIBRARY_PATH
from xrun.record.model import RaisedWarning, Status
from xrun.suites.base import PRINTED_LIMIT, Observation, Output
from xrun.suites.endings import record_failure
from xrun.suites.exits import ProgramExit, ending_inside_script, hidden_failures
from xrun.suites.origins import made_by_another_compiler, prebuilt_warnings
from xrun.suites.project import escapes, evidence
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.frameworks import REPORT, GoogleTest, SubResult, runs_in
from xrun.suites.project.named_files import text_of_named_files
from xrun.suites.project.outputs import files_in, text_output
from xrun.suites.project.patterns import file_check
from xrun.suites.project.totals import Totals, totals_in
from xrun.warning_kinds import WarningKind

STDOUT_LIMIT = 32 << 20
_MOST_SAID = 1 << 20
_FIRST_ON_PATH = 'PATH=$1:$PATH; shift; exec "$@"'
CUT_OFF = f"it printed more than {STDOUT_LIMIT >> 20} MiB, so its output is cut off. Write to files in $XRUN_OUT."


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start one test."""

    name: str
    argv: Sequence[str]
    cwd: PurePosixPath
    env: Mapping[str, str]
    timeout: float
    direct: str
    """The path of the target's program, if the command starts one directly. It is empty for a script."""
    slots: int = 1
    new_timeout: Callable[[str], float | None] | None = None
    """Is called with all that the test has printed so far.

    If it returns a limit, the timeout restarts with that limit.
    """
    restarts_at: bytes = b""
    """The timeout restarts whenever the test prints this to stdout."""
    one_stream: bool = False
    """Whether the command itself redirects its stderr to its stdout."""
    report_arguments: Sequence[str] = ()
    """Arguments that make a test framework write to `REPORT`. A user who repeats the test does not need them."""
    is_main: bool = True
    """Whether this is the command that a user would repeat, and not one that lists sub-tests or follows up on them."""


@dataclass(frozen=True, kw_only=True)
class FinishedTest:
    """A test that has ended, before its verdict."""

    ending: Ending
    inner_ending: Ending
    """If the test is a script in which a program crashed, how that program ended. Otherwise it equals `ending`."""
    stdout: Capture
    stderr: Capture
    both: Capture
    """Both streams, in the order of their arrival."""
    seconds: float
    timeout: float
    files: tuple[Output, ...]
    report: bytes
    """What the test wrote to `REPORT`."""
    direct: str
    """The launch's."""
    started_target: bool
    """Whether it started a program, or loaded a library, that was built for the cell."""
    framework_runs: list[list[SubResult]]
    """If it was run as a whole, the sub-tests of each framework's program that it started."""
    totals: Totals
    exited_early: bool
    """Whether a GoogleTest program ended in the middle of its sub-tests."""
    script: str
    """The shell code of the test's own command, if it has any."""
    error: str
    """Why the test's verdict cannot be trusted. It is empty if the verdict can be."""
    exits: tuple[ProgramExit, ...]
    mismatches: tuple[ProgramExit, ...]
    """The calls of `diff`, `cmp` and the like that failed."""
    arguments: str
    """The words of its command, and the arguments of the programs that it started."""
    text_in_files: Callable[[], str]
    """Reads the files that it names."""
    raised: list[RaisedWarning]


def _folder_for_test(project: BuiltProject, watched: bool) -> PurePosixPath:
    """Return a folder for one test's outputs and logs.

    An earlier test's folder is reused where possible, since making and removing one costs as much as a small test.
    """
    if not watched:
        with suppress(IndexError):
            return project.spare_folders.pop()
    folder = project.scratch / project.context.session.unique("case")
    # `put` makes an empty folder when it is given any folder.
    files: dict[str, Content] = {"out": Path(project.context.session.local.work)}
    project.context.setup.runner.put(folder, files | ({"began": b""} if watched else {}), touch=True)
    return folder


def _clear_for_reuse(folder: Path) -> bool:
    """If a test wrote nothing but its `started` log to its folder, remove that log and return True."""
    with suppress(OSError):
        names = set(os.listdir(folder))
        if names <= {"out", "started"} and not os.listdir(folder / "out"):
            if "started" in names:
                os.unlink(folder / "started")
            return True
    return False


def run_test(project: BuiltProject, launch: Launch) -> FinishedTest:
    context, runner = project.context, project.context.setup.runner
    watched = project.is_emulated and not launch.direct
    folder = _folder_for_test(project, watched)
    env = project.environment | {"XRUN_OUT": str(folder / "out"), "XRUN_STARTED": str(folder / "started")}
    if project.frameworks:
        env["TEST_PREMATURE_EXIT_FILE"] = str(folder / "running")
        env |= {} if launch.report_arguments else {"GTEST_OUTPUT": f"xml:{folder}/reports/"}
    can_compile = runner is context.setup.builder
    if can_compile and not launch.direct:
        env = project.workspace.nested_environment() | env
    env.update(launch.env)
    if can_compile and (project.is_emulated or not launch.direct):  # see the end of build/compiler.sh
        env["XRUN_WRAPS_PROGRAMS"] = "static" if project.watcher else "yes"
    if (packages := context.launcher.env.get(LIBRARY_PATH)) and env[LIBRARY_PATH] != packages:
        env[LIBRARY_PATH] = f"{revealed(env)[LIBRARY_PATH]}:{packages}"
    env |= escapes.tracing_variables(project, folder, env, direct=bool(launch.direct))
    stdout, stderr, both = Capture(STDOUT_LIMIT), Capture(1 << 16), Capture(STDOUT_LIMIT)
    deadline, new_timeout = Deadline(launch.timeout), launch.new_timeout

    def receive(capture: Capture, chunk: bytes) -> None:
        nonlocal new_timeout
        capture(chunk)
        both(chunk)
        if launch.one_stream and capture is stdout:
            stderr(chunk)
        if launch.restarts_at and capture is stdout and launch.restarts_at in chunk:
            deadline.restart()
        if launch.report_arguments and (begun := re.findall(re.escape(GoogleTest.start_line) + rb"(.+)", chunk)):
            context.running(folder, f"{launch.name}/{begun[-1].decode(errors='replace')}")
        if new_timeout and (seconds := new_timeout(both.text)):
            deadline.seconds, new_timeout = seconds, None
            deadline.restart()

    # The slots are taken here, so that the wait for them is not counted as the test's time.
    with runner.slots.take(launch.slots, context.session.stop):
        began, command = time.monotonic(), Command(launch.argv, launch.cwd, env, launch.timeout, slots=0)
        if launch.is_main:
            context.hooks.before_command(command)
        added = [word.replace(REPORT, str(folder / "report.xml")) for word in launch.report_arguments]
        watching = [] if launch.direct else ["/bin/sh", "-c", _FIRST_ON_PATH, "sh", str(project.checkers)]
        command = replace(command, argv=[*watching, *launch.argv, *added])
        context.running(folder, launch.name)
        ending = context.execute(command, partial(receive, stdout), partial(receive, stderr), deadline, announces=False)
        context.running(folder, None)
        seconds = round(time.monotonic() - began, 3)
    here = Path(folder) if runner.is_local else Path(context.session.local.work, folder.name + "-fetched")
    try:
        if not runner.is_local:
            runner.get(folder, here)
        logs, outputs = escapes.TestLogs.read(project, here), files_in(project, here / "out")
        report = context.session.local.read(PurePosixPath(here, "report.xml")) or b""
        reports, exited_early = [path.read_bytes() for path in here.glob("reports/*")], (here / "running").exists()
        externals = escapes.external_code_tested(project, logs, [launch.direct, *logs.started])
        error = made_by_another_compiler(externals)
        if project.is_emulated:
            error = error or (escapes.program_made_by_test(project, logs, folder / "began") if watched else "")
            error = error or escapes.library_loaded_by_host(project, logs)
    finally:
        if runner.is_local and _clear_for_reuse(here):
            project.spare_folders.append(folder)
        else:
            context.session.local.remove(PurePosixPath(here))
    # A folder without outputs is removed later, together with the project, which saves a round trip.
    if outputs and not runner.is_local:
        runner.remove(folder)
    if "No space left on device" in stderr.text and not ending.ok:
        error = f"the disk of {runner.name} is full (no space left)"
    error = error or escapes.impossible_under_emulator(project, both, stderr.text, ending, direct=bool(launch.direct))
    raised = [*prebuilt_warnings(context, externals), *escapes.warnings_from(project, logs)]
    if not runner.is_local and (missing := escapes.missing_tool(project, stderr.text)):
        if ending.ok:
            raised.append(context.warning(WarningKind.PROGRAM_NOT_RUN, f"{missing}, and passed all the same"))
        else:
            error = error or f"{missing}. {context.setup.advice_for_missing_tool}"
    words = [*launch.argv, *(each.arguments for each in (*logs.exits, *logs.mismatches))]
    return FinishedTest(
        ending=ending,
        inner_ending=ending if launch.direct else ending_inside_script(ending, logs.exits),
        stdout=stdout,
        stderr=Capture(0) if launch.one_stream else stderr,
        both=both,
        seconds=seconds,
        timeout=deadline.seconds,
        files=outputs,
        report=report,
        exits=tuple(each.tidied(project.tidy) for each in logs.exits),
        mismatches=tuple(each.tidied(project.tidy) for each in logs.mismatches),
        arguments=" ".join(words),
        text_in_files=partial(text_of_named_files, project, launch.cwd, " ".join(words)),
        raised=raised,
        direct=launch.direct,
        started_target=bool(launch.direct) or escapes.ran_own_code(project, logs),
        framework_runs=_framework_runs(project, launch, reports, both),
        totals=totals_in(both.text),
        exited_early=exited_early,
        script="\n".join(word for flag, word in pairwise(launch.argv) if re.fullmatch(r"-\w*c", flag)),
        error=error,
    )


def _framework_runs(
    project: BuiltProject, launch: Launch, reports: list[bytes], both: Capture
) -> list[list[SubResult]]:
    if not project.frameworks or launch.report_arguments:
        return []
    # GoogleTest always leaves a report or its totals. Without either, `main` has returned before it ran any sub-test.
    must_report = bool(launch.direct) and isinstance(project.framework_of(PurePosixPath(launch.direct)), GoogleTest)
    return runs_in(reports, both.text) or ([[]] if must_report else [])


def shortened(printed: str) -> str:
    """As much of what a case printed as its result keeps."""
    kept = Capture(PRINTED_LIMIT)
    kept(printed.encode(errors="backslashreplace"))
    return kept.text


def _all_that_it_said(project: BuiltProject, done: FinishedTest) -> str:
    """One stream after the other, since where they break into each other's lines varies from run to run."""
    kept = Capture(_MOST_SAID)
    kept(b"\n".join([done.stdout.data, done.stderr.data]))
    return project.tidy(kept.text)


def observed(
    project: BuiltProject, case: str, done: FinishedTest, *, passed: bool, compares: bool, pattern: bytes | None
) -> Observation:
    """Turn a finished test and its verdict into an observation. `compares` says whether its stdout is an output."""
    context, printed = project.context, project.tidy(done.both.text)
    result = context.result(case)
    result.seconds, result.printed = done.seconds, shortened(printed)
    result.raised += done.raised
    result.extent = evidence.extent_of(done, printed)
    if error := done.error or (passed and done.stdout.dropped and (compares or pattern) and CUT_OFF):
        result.status, result.message = Status.ERROR, error
        return Observation(result)
    if not passed:
        record_failure(result, project.platform, done.inner_ending, printed, done.timeout)
    elif done.ending.ok and (unreported := evidence.unreported_failure(context, done)):
        result.status, result.message = Status.FAILED, project.tidy(unreported)
    if result.status.is_finding or result.status is Status.ERROR:
        said, unprinted = _all_that_it_said(project, done), done.text_in_files() if done.ending.code is not None else ""
        command = project.tidy(done.arguments)
        return Observation(
            result, said=said, unprinted=unprinted, program=done.direct, command=command, exits=done.exits
        )
    observation = Observation(result, ran=True, outputs=done.files, exits=done.exits)
    context.fail_on_sanitizer_report(observation, printed)
    # Free this text now, since it may be as large as the one that is made next.
    del printed
    if not observation.ran:
        return observation
    if done.ending.ok:
        remedy = "Let the script fail with it. If the program is meant to fail there, accept this gap."
        for message, calls in hidden_failures([*done.exits, *done.mismatches]).items():
            observation.said = observation.said or _all_that_it_said(project, done)
            about = [*calls, f"its messages #{of_complaints(observation.said)}"]
            result.raised.append(context.warning(WarningKind.HIDDEN_FAILURE, message, remedy, about))
    text = project.tidy(done.stdout.data.decode(errors="surrogateescape")) if compares or pattern else ""
    if compares:
        if "\0" in text:
            result.notes.append(
                "stdout is binary, so it is compared in each cell's own byte order. To compare its numbers, send it to "
                "a file in $XRUN_OUT, and give that file's type under `outputs`"
            )
        observation.outputs = (text_output(context, "stdout", text), *done.files)
    if pattern is not None:
        observation.failed_check = file_check(context, pattern, text)
        result.check = "unmatched" if observation.failed_check else "matched"
    return observation
