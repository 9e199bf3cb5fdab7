"""Works out a failed case's status and message from how its program ended and what it printed."""

import re

from xrun.machines.base import Ending
from xrun.platforms.platform import Platform
from xrun.record.model import CaseResult, Status

_UNDEFINED_BEHAVIOUR = re.compile(r"(?m)^(?P<place>[^:\n]+:\d+)(?::\d+)?: runtime error: (?P<text>.*)")
_SANITIZER_SUMMARY = re.compile(r"SUMMARY: (\w+Sanitizer: .*)")
_EXCEPTION = re.compile(r"terminate called after throwing an instance of '(.*)'(?:\n\s*what\(\):\s*(.*))?")
_QEMU_NOTICE = re.compile(r"qemu: uncaught target signal \d+ .*\n?")
_MEANINGS = {
    "SIGSEGV": "bad memory access",
    "SIGBUS": "misaligned or unmapped access",
    "SIGILL": "illegal instruction",
    "SIGFPE": "arithmetic trap",
    "SIGKILL": "killed, perhaps for lack of memory",
}


def without_notices(printed: str, emulator_lines: tuple[str, ...]) -> str:
    """Remove the emulator's own messages from what a program printed.

    They are removed wherever they stand, because starting a thread can make the emulator print them in the middle of
    one of the program's lines.
    """
    for line in emulator_lines:
        printed = printed.replace(line, "")
    return _QEMU_NOTICE.sub("", printed)


def record_failure(result: CaseResult, platform: Platform, ending: Ending, printed: str, timeout: float) -> None:
    """Fill in the status and the message of a case that did not end well."""
    result.exit_code, result.signal = ending.code, ending.signal_name
    if ending.timed_out:
        result.status, result.message = Status.TIMEOUT, f"still running at its limit of {timeout:g} s"
    elif ending.machine_died:
        result.status, result.message = Status.ERROR, ending.machine_died
    elif ending.over_memory:
        result.status, result.message = Status.FAILED, f"{ending}; the suite's `memory` key sets the limit"
    elif cause := ending.unstarted or (ending.code and platform.never_started(printed)):
        result.status, result.message = Status.ERROR, f"the program could not be started: {cause}"
    elif ending.signal:
        result.status, result.assertion = Status.CRASHED, platform.failed_assertion(printed)
        result.message = ": ".join(filter(None, [result.signal, result.assertion or _crash_detail(result, printed)]))
    else:
        result.status = Status.FAILED
        result.message = sanitizer_report(printed) or ": ".join(
            filter(None, [str(ending), _most_informative_line(printed)])
        )


def sanitizer_report(printed: str) -> str:
    """Summarise a sanitizer's first report in one line. The result is empty if there is no report."""
    if ": runtime error: " in printed and (found := _UNDEFINED_BEHAVIOUR.search(printed)):
        return f"{found['place']}: undefined behaviour: {found['text']}"
    return found[1] if (found := _SANITIZER_SUMMARY.search(printed)) else ""


def _crash_detail(result: CaseResult, printed: str) -> str:
    if thrown := _EXCEPTION.search(printed):
        return f"uncaught {thrown[1]}" + (f": {thrown[2]}" if thrown[2] else "")
    return sanitizer_report(printed) or _MEANINGS.get(result.signal) or _most_informative_line(printed)


def _most_informative_line(printed: str) -> str:
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    for index, line in enumerate(lines):
        if re.search(r":\d+: (Failure|FAILED:)$", line):  # GoogleTest and Catch2 give the reason below the place
            return " ".join(lines[index : index + 4])[:300]
    suspicious = [line for line in lines if re.search(r"(?i)\b(fail|error|mismatch)", line)]
    return (suspicious[0] if suspicious else lines[-1] if lines else "")[:300]
