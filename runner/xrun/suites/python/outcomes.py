"""Turns what pytest said about a test or a file into an observation."""

import math
import re
from typing import Any

import numpy as np

from xrun.machines.base import Ending
from xrun.record.model import WHOLE_SUITE, CaseResult, Status
from xrun.spool import Spool
from xrun.suites.base import Asserted, Observation, Output
from xrun.suites.endings import record_failure, sanitizer_report
from xrun.suites.project.collecting import CUT_OFF, STDOUT_LIMIT, shortened
from xrun.suites.project.outputs import text_output
from xrun.suites.project.patterns import file_check
from xrun.suites.python.advice import missing_package
from xrun.suites.python.folder import TestFolder
from xrun.suites.python.messages import Message
from xrun.tolerance import Tolerance

_PYTHON_FRAME = re.compile(r'(?s)Fatal Python error: .*?(?:Current thread|Stack).*?File "([^/"][^"]+)", line (\d+)')
"""The innermost frame of Python's own report on a crash, outside the standard library."""
_RUNNERS_FRAME = re.compile(r'(?m)^(  File "(_pytest/|pluggy/|<frozen |[^"]*/xrun_inside/)|Extension modules: ).*\n?')


def new_result(folder: TestFolder, name: str, file: str) -> CaseResult:
    result = folder.context.result(WHOLE_SUITE if name == "." else name)
    result.parent = file if name != file else ""
    return result


def blame_set_up(folder: TestFolder, result: CaseResult) -> None:
    """Make a failure an error if a package was missing, since it then says nothing about the code."""
    if missing_package(folder.context, result.message):
        result.status = Status.ERROR
        result.message += ". Name that module's package under `wheels` or `packages`."


def _printed(folder: TestFolder, message: Message) -> str:
    texts = (message["report"], *(blob.decode(errors="backslashreplace") for blob in message.blobs[:2]))
    return folder.tidy("\n".join(filter(None, texts)))


def _without_outputs(folder: TestFolder, message: Message, file: str, lead: str = "") -> Observation:
    result, printed = new_result(folder, message["name"], file), _printed(folder, message)
    result.printed, text = shortened(printed), folder.tidy(message["message"])
    if message["outcome"] == "passed":
        observation = Observation(result, ran=True)
        result.notes += [text] if text else []
        folder.context.fail_on_sanitizer_report(observation, printed)
        return observation
    result.status, result.message = Status(message["outcome"]), text
    if result.status is Status.FAILED:
        result.exit_code, result.message = 1, lead + text
        blame_set_up(folder, result)
        if cause := folder.context.job.cell.platform.never_started(text):
            result.status, result.message = Status.ERROR, f"it starts a program without the emulator: {cause}"
    return Observation(result)


def of_collection(folder: TestFolder, message: Message) -> Observation | None:
    """A file or a class is a case of its own only if pytest skipped it, or could not collect its tests."""
    observation = _without_outputs(folder, message, message["file"], "collection error: ")
    return None if observation.ran else observation


def of_test(folder: TestFolder, message: Message, file: str, pattern: bytes | None) -> Observation:
    context, observation = folder.context, _without_outputs(folder, message, file)
    result, spool = observation.result, context.session.spool
    result.seconds = round(message["seconds"], 3)
    observation.unprinted = " ".join(map(str, message["checksums"]))
    if message["compared"]:
        sides = (f"E   {' '.join(side.split())}" for side in message["compared"])
        observation.said = "\n".join([result.printed, folder.tidy("\n".join(sides))])
    if observation.ran or message["outcome"] == "failed":
        arrays = zip(message["arrays"], message.blobs[2:], strict=True)
        observation.outputs = tuple(_array(spool, fields, data) for fields, data in arrays)
        result.left_out = message["left_out"]
    if not observation.ran or (context.suite.compare != "stdout" and pattern is None):
        return observation
    if len(message.blobs[0]) > STDOUT_LIMIT:
        result.status, result.message = Status.ERROR, CUT_OFF.partition(". ")[0]
        return Observation(result)
    text = folder.tidy(message.blobs[0].decode(errors="surrogateescape"))
    if context.suite.compare == "stdout":
        observation.outputs = (text_output(context, "stdout", text),)
    if pattern is not None:
        observation.failed_check = file_check(context, pattern, text)
        result.check = "unmatched" if observation.failed_check else "matched"
    return observation


def of_shared_fixture(folder: TestFolder, message: Message, file: str) -> Observation:
    """For a fixture that failed to end after a test that had failed itself. That must not hide behind the test."""
    result = new_result(folder, file, file)
    result.status, result.exit_code, result.message = Status.FAILED, 1, folder.tidy(message["after"])
    result.printed = shortened(_printed(folder, message))
    return Observation(result)


def _array(spool: Spool, fields: dict[str, Any], data: bytes) -> Output:
    """The values of a line that ran several times become one array, whose first axis counts the calls."""

    def usable(bound: float) -> float:
        return min(max(bound, 0.0), 1e300) if not math.isnan(bound) else 0.0

    atols, shape, is_bool = list(map(usable, fields["atols"])), tuple(fields["shape"]), fields["dtype"] == "bool"
    atol = atols[0] if len(set(atols)) == 1 else np.reshape(atols, (-1, *[1] * len(shape)))
    tolerance = Tolerance(atol=atol, rtol=usable(fields["rtol"]) or None, ulp=max(fields["ulp"], 0) or None)
    return Output(
        fields["name"],
        "uint8" if is_bool else fields["dtype"],
        (len(atols), *shape) if len(atols) > 1 else shape,
        spool.put(data),
        exact=is_bool,
        asserted=Asserted(tolerance, len(atols)),
    )


def of_ending(
    folder: TestFolder, name: str, file: str, ending: Ending, printed: str, timeout: float, *, is_midway: bool = True
) -> Observation:
    """For what takes the blame when pytest's process ends. `is_midway` says whether pytest was busy with it then."""
    result, printed = new_result(folder, name, file), _RUNNERS_FRAME.sub("", folder.tidy(printed))
    record_failure(result, folder.context.job.cell.platform, ending, printed, timeout)
    result.printed = shortened(printed)
    if result.status is Status.FAILED and ending.code is not None and not sanitizer_report(printed):
        last = printed.strip().rpartition("\n")[2].strip("!= ")[:300]
        when = " in the middle of it" if is_midway else ""
        result.message = ": ".join(filter(None, [f"pytest {ending}{when}", last]))
    elif result.status is Status.CRASHED and not result.assertion and (frame := _PYTHON_FRAME.search(printed)):
        detail = result.message if result.signal != "SIGABRT" or "uncaught" in result.message else result.signal
        result.message = f"{detail}, called from {frame[1]}:{frame[2]}"
    return Observation(result)
