"""Every way in which xrun itself can stop, and the exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FINDINGS = 1
    MISTAKE = 2
    ERROR = 3
    INTERRUPTED = 130


class XrunError(Exception):
    """An error whose message is written for the user, and is shown without a traceback."""

    exit_status = Exit.ERROR


class Mistake(XrunError):
    """Something to fix in the matrix, a suite or the command line."""

    exit_status = Exit.MISTAKE


class Unavailable(XrunError):
    """A tool, a machine or the disk failed, so xrun has no result. The affected cases get the status `error`."""


class ConnectionLost(Unavailable):
    """A machine stopped answering in the middle of a job, which may be tried again."""


class Unbuilt(XrunError):
    """The suite's own code did not compile or link."""

    exit_status = Exit.FINDINGS

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Cancelled(XrunError):
    """The run was told to stop, by a signal, `--fail-fast` or a time budget."""

    exit_status = Exit.INTERRUPTED


def near_miss(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name. Empty if none is near."""
    by_lower = {each.lower(): each for each in valid}
    near = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.55)
    return f"Did you mean '{by_lower[near[0]]}'?" if near else ""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them if none is near."""
    names = list(dict.fromkeys(valid))
    if near := near_miss(name, names):
        return near
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
