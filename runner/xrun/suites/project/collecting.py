"""Runs one test of a built project, and collects its stdout and the files that it wrote to $XRUN_OUT."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from xrun.machines.base import Capture, Command, Content, Deadline, Ending
from xrun.record.model import RaisedWarning, Status
from xrun.suites.base import PRINTED_LIMIT, Observation, Output
from xrun.suites.endings import behind_a_shell, blame
from xrun.suites.exits import ProgramExit, hidden_failures, tidied
from xrun.suites.origins import made_by_another_compiler, prebuilt_warnings
from xrun.suites.project import escapes
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.outputs import files_in, text_output
from xrun.suites.project.patterns import file_check

STDOUT_LIMIT = 32 << 20
CUT_OFF = f"it printed more than {STDOUT_LIMIT >> 20} MiB, so its output is cut off. Write to files in $XRUN_OUT."


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: Sequence[str]
    cwd: PurePosixPath
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float
    direct: str
    """The path of the target's program that it starts, unless it is a script."""
    slots: int = 1
    new_timeout: Callable[[str], float | None] | None = None
    """Given what has been printed, a limit that starts now in place of the first."""
    one_stream: bool = False
    """The command itself sends its stderr to its stdout."""
    made_for_others: frozenset[str] = frozenset()
    """The names of programs that it may make, since later tests start them under the emulator."""


@dataclass(frozen=True, kw_only=True)
class FinishedTest:
    """A test that has ended, before its verdict."""

    ending: Ending
    inner_ending: Ending
    """Of a script in which a program crashed, that program's."""
    stdout: Capture
    both: Capture
    """Both streams, in the order of their arrival."""
    seconds: float
    timeout: float
    files: tuple[Output, ...]
    started_target: bool
    error: str
    """Why its verdict cannot be trusted."""
    exits: tuple[ProgramExit, ...]
    raised: list[RaisedWarning]


def _folder_for_test(project: BuiltProject, watched: bool) -> PurePosixPath:
    """One that is used again if it can be, since making and removing it costs as much as a small test."""
    if not watched:
        with suppress(IndexError):
            return project.spare.pop()
    folder = project.scratch / project.context.session.unique("case")
    files: dict[str, Content] = {"out": Path(project.context.session.local.work)}  # any folder stands for an empty one
    project.context.setup.runner.put(folder, files | ({"began": b""} if watched else {}), touch=True)
    return folder


def _made_spare(folder: Path) -> bool:
    with suppress(OSError):
        names = set(os.listdir(folder))
        if names <= {"out", "started"} and not os.listdir(folder / "out"):
            if "started" in names:
                os.unlink(folder / "started")
            return True
    return False


def run_test(project: BuiltProject, launch: Launch) -> FinishedTest:
    context, runner = project.context, project.context.setup.runner
    watched = project.guarded and not launch.direct
    folder = _folder_for_test(project, watched)
    env = {
        **project.environment,
        "XRUN_OUT": str(folder / "out"),
        "XRUN_STARTED": str(folder / "started"),
        **launch.env,
    }
    if "LD_LIBRARY_PATH" in launch.env and (packages := context.launcher.env.get("LD_LIBRARY_PATH")):
        env["LD_LIBRARY_PATH"] += f":{packages}"
    env |= escapes.watching(project, folder, env, direct=bool(launch.direct))
    stdout, stderr, both = Capture(STDOUT_LIMIT), Capture(1 << 16), Capture(STDOUT_LIMIT)
    deadline, new_timeout = Deadline(launch.timeout), launch.new_timeout

    def into(capture: Capture, chunk: bytes) -> None:
        nonlocal new_timeout
        capture(chunk)
        both(chunk)
        if launch.one_stream and capture is stdout:
            stderr(chunk)
        if new_timeout and (seconds := new_timeout(both.text)):
            deadline.seconds, new_timeout = seconds, None
            deadline.restart()

    # The slots are taken here, so that the wait for them is not counted as the test's time.
    with runner.slots.take(launch.slots, context.session.stop):
        began, command = time.monotonic(), Command(launch.argv, launch.cwd, env, launch.timeout, slots=0)
        ending = context.execute(command, lambda c: into(stdout, c), lambda c: into(stderr, c), deadline)
        seconds = round(time.monotonic() - began, 3)
    here = Path(folder) if runner.is_local else Path(context.session.local.work, folder.name + "-fetched")
    try:
        if not runner.is_local:
            runner.get(folder, here)
        trail, outputs = escapes.Trail.read(here), files_in(project, here / "out")
        outsiders = escapes.outsiders_tested(project, trail, [launch.direct, *trail.started])
        error = made_by_another_compiler(outsiders)
        if project.guarded:
            emulated = replace(trail, started=[*trail.started, *launch.made_for_others])
            error = error or escapes.program_made_by_test(project, emulated, folder / "began" if watched else None)
            error = error or escapes.library_loaded_by_host(project, trail)
    finally:
        if runner.is_local and _made_spare(here):
            project.spare.append(folder)
        else:
            context.session.local.remove(PurePosixPath(here))
    if outputs and not runner.is_local:  # an empty one goes with the project, and saves a round trip
        runner.remove(folder)
    if "No space left on device" in stderr.text and not ending.ok:
        error = f"the disk of {runner.name} is full (no space left)"
    return FinishedTest(
        ending=ending,
        inner_ending=ending if launch.direct else behind_a_shell(ending, stderr.text),
        stdout=stdout,
        both=both,
        seconds=seconds,
        timeout=deadline.seconds,
        files=outputs,
        exits=tidied(trail.exits, project.tidy),
        raised=[
            *prebuilt_warnings(outsiders, context.job.plan.name),
            *escapes.host_interpreters(project, trail),
            *escapes.other_copies(project, trail),
        ],
        started_target=bool(trail.started) or not watched,
        error=error
        or escapes.impossible_under_emulator(
            project, both, stderr.text, ended_well=ending.ok, direct=bool(launch.direct)
        ),
    )


def observed(
    project: BuiltProject, case: str, done: FinishedTest, *, passed: bool, compares: bool, pattern: bytes | None
) -> Observation:
    context, printed = project.context, project.tidy(done.both.text)
    result, kept = context.result(case), Capture(PRINTED_LIMIT)
    kept(printed.encode())
    result.seconds, result.printed = done.seconds, kept.text
    result.raised += done.raised
    if error := done.error or (passed and done.stdout.dropped and (compares or pattern) and CUT_OFF):
        result.status, result.message = Status.ERROR, error
        return Observation(result)
    if not passed:
        blame(result, done.inner_ending, printed, done.timeout)
        return Observation(result)
    observation = Observation(result, ran=True, outputs=done.files, exits=done.exits)
    context.heed_sanitizer(observation, printed)
    del printed  # it may be as large as the text that is made next
    if not observation.ran:
        return observation
    if done.ending.ok:
        result.raised += hidden_failures(done.exits, context.job.plan.name)
    text = project.tidy(done.stdout.data.decode(errors="surrogateescape")) if compares or pattern else ""
    if compares:
        observation.outputs = (text_output(project, "stdout", text), *done.files)
    if pattern is not None:
        observation.failed_check = file_check(context, pattern, text)
        result.check = "unmatched" if observation.failed_check else "matched"
    return observation
