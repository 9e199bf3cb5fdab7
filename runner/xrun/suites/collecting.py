"""Runs one test of a built project, and collects its stdout and the files that it wrote to $XRUN_OUT."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from xrun.machines.base import Capture, Command, Content, Deadline, Ending
from xrun.record.model import RaisedWarning, Status
from xrun.suites import escapes
from xrun.suites.base import PRINTED_LIMIT, Observation, Output
from xrun.suites.endings import behind_a_shell, blame
from xrun.suites.exits import ProgramExit, hidden_failures, tidied
from xrun.suites.origins import made_by_another_compiler, prebuilt_warnings
from xrun.suites.outputs import files_in, text_output
from xrun.suites.patterns import file_check
from xrun.suites.stage import Stage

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
class Attempt:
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
    doubt: str
    """Why its verdict cannot be trusted."""
    exits: tuple[ProgramExit, ...]
    raised: list[RaisedWarning]


def _folder_for_test(stage: Stage, watched: bool) -> PurePosixPath:
    """One that is used again if it can be, since making and removing it costs as much as a small test."""
    if not watched:
        with suppress(IndexError):
            return stage.spare.pop()
    folder = stage.scratch / stage.bench.session.unique("case")
    files: dict[str, Content] = {"out": Path(stage.bench.session.local.work)}  # any folder stands for an empty one
    stage.bench.site.runner.put(folder, files | ({"began": b""} if watched else {}), touch=True)
    return folder


def _made_spare(folder: Path) -> bool:
    with suppress(OSError):
        names = set(os.listdir(folder))
        if names <= {"out", "started"} and not os.listdir(folder / "out"):
            if "started" in names:
                os.unlink(folder / "started")
            return True
    return False


def attempt(stage: Stage, launch: Launch) -> Attempt:
    bench, runner = stage.bench, stage.bench.site.runner
    watched = stage.guarded and not launch.direct
    folder = _folder_for_test(stage, watched)
    env = {**stage.environment, "XRUN_OUT": str(folder / "out"), "XRUN_STARTED": str(folder / "started"), **launch.env}
    if "LD_LIBRARY_PATH" in launch.env and (packages := bench.launcher.env.get("LD_LIBRARY_PATH")):
        env["LD_LIBRARY_PATH"] += f":{packages}"
    env |= escapes.watching(stage, folder, env, direct=bool(launch.direct))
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
    with runner.slots.take(launch.slots, bench.session.stop):
        began, command = time.monotonic(), Command(launch.argv, launch.cwd, env, launch.timeout, slots=0)
        ending = bench.execute(command, lambda c: into(stdout, c), lambda c: into(stderr, c), deadline)
        seconds = round(time.monotonic() - began, 3)
    here = Path(folder) if runner.is_local else Path(bench.session.local.work, folder.name + "-fetched")
    try:
        if not runner.is_local:
            runner.get(folder, here)
        trail, outputs = escapes.Trail.read(here), files_in(stage, here / "out")
        outsiders = escapes.outsiders_tested(stage, trail, [launch.direct, *trail.started])
        doubt = made_by_another_compiler(outsiders)
        if stage.guarded:
            emulated = replace(trail, started=[*trail.started, *launch.made_for_others])
            doubt = doubt or escapes.program_made_by_test(stage, emulated, folder / "began" if watched else None)
            doubt = doubt or escapes.library_loaded_by_host(stage, trail)
    finally:
        if runner.is_local and _made_spare(here):
            stage.spare.append(folder)
        else:
            bench.session.local.remove(PurePosixPath(here))
    if outputs and not runner.is_local:  # an empty one goes with the stage, and saves a round trip
        runner.remove(folder)
    if "No space left on device" in stderr.text and not ending.ok:
        doubt = f"the disk of {runner.name} is full (no space left)"
    return Attempt(
        ending=ending,
        inner_ending=ending if launch.direct else behind_a_shell(ending, stderr.text),
        stdout=stdout,
        both=both,
        seconds=seconds,
        timeout=deadline.seconds,
        files=outputs,
        exits=tidied(trail.exits, stage.tidy),
        raised=[
            *prebuilt_warnings(outsiders, bench.job.plan.name),
            *escapes.host_interpreters(stage, trail),
            *escapes.other_copies(stage, trail),
        ],
        started_target=bool(trail.started) or not watched,
        doubt=doubt or escapes.thwarted(stage, both, stderr.text, ended_well=ending.ok, direct=bool(launch.direct)),
    )


def observed(
    stage: Stage, case: str, done: Attempt, *, passed: bool, compares: bool, pattern: bytes | None
) -> Observation:
    bench, printed = stage.bench, stage.tidy(done.both.text)
    result, kept = bench.result(case), Capture(PRINTED_LIMIT)
    kept(printed.encode())
    result.seconds, result.printed = done.seconds, kept.text
    result.raised += done.raised
    if doubt := done.doubt or (passed and done.stdout.dropped and (compares or pattern) and CUT_OFF):
        result.status, result.message = Status.ERROR, doubt
        return Observation(result)
    if not passed:
        blame(result, done.inner_ending, printed, done.timeout)
        return Observation(result)
    observation = Observation(result, ran=True, outputs=done.files, exits=done.exits)
    bench.heed_sanitizer(observation, printed)
    del printed  # it may be as large as the text that is made next
    if not observation.ran:
        return observation
    if done.ending.ok:
        result.raised += hidden_failures(done.exits, bench.job.plan.name)
    text = stage.tidy(done.stdout.data.decode(errors="surrogateescape")) if compares or pattern else ""
    if compares:
        observation.outputs = (text_output(stage, "stdout", text), *done.files)
    if pattern is not None:
        observation.objection = file_check(bench, pattern, text)
        result.check = "unmatched" if observation.objection else "matched"
    return observation
