"""Tracks how each program that a script started has ended, even if the script ignored its exit status."""

import os
import re
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename

from xrun.compare.symptoms import steady
from xrun.machines.base import Ending
from xrun.record.model import grouped

_CLOSED_PIPE = 128 + signal.SIGPIPE
"""The status of a program that SIGPIPE killed. It is no failure, since in `program | head` it depends on timing."""
_SKIPPED = 77
"""The status with which a test says, by the convention of Automake and Meson, that it does not apply."""
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGBUS, signal.SIGFPE, signal.SIGTRAP)
_MAY_EXPECT_FAILURE = re.compile(
    r"\|\||!|\$[?(]|`|\[ |PIPESTATUS|(?<![\w./-])(if|while|until|case|test|[ef]?grep|diff|cmp|awk|[Ff]ile[Cc]heck)\s"
)
_UP_TO_A_PIPE = r"(?![\w.-])(?:[^|;&\n]|(?<=>)&)*\|"


@dataclass(frozen=True, slots=True)
class ProgramExit:
    program: str
    arguments: str
    status: int | None
    """The exit status as a shell reports it, or None if the program was still running when the script ended."""
    exited: bool = False
    """Whether it is known to have chosen that status itself. Otherwise one above 128 stands for a signal."""
    is_expected: bool = False
    """Whether it failed, and the script demands just that."""

    def tidied(self, tidy: Callable[[str], str]) -> "ProgramExit":
        """Return a copy whose paths have been through `tidy`, so that it can be compared with another cell's."""
        # Libtool keeps a program in .libs if it is linked dynamically, which it may be in only some of the cells.
        program = re.sub(r"(^|/)\.libs/(lt-)?", r"\1", tidy(self.program).removeprefix("./"))
        return replace(self, program=program, arguments=tidy(self.arguments))

    @property
    def is_certain(self) -> bool:
        """Whether the status is known, and does not depend on timing."""
        return self.status not in (None, _CLOSED_PIPE)

    @property
    def has_failed(self) -> bool:
        return self.is_certain and self.status not in (0, _SKIPPED)

    @property
    def signal(self) -> int | None:
        is_signal = self.status is not None and not self.exited and 128 < self.status < 128 + signal.SIGRTMIN
        return (self.status or 0) - 128 if is_signal else None

    @property
    def command(self) -> str:
        return " ".join(f"{self.program} {self.arguments}".split())[:100]

    @property
    def how(self) -> str:
        if self.status is None:
            return "was still running when the script ended"
        return f"was {Ending(signal=self.signal)}" if self.signal else str(Ending(code=self.status))


_Sides = tuple[list[ProgramExit], list[ProgramExit]]


def read_exits(log: Path, is_expected: Callable[[ProgramExit, str], bool]) -> list[ProgramExit]:
    """Parse the records that supervise.sh and watcher.c write. The result is in the order in which the programs began.

    `is_expected` gets a program that has failed, and the command line of its caller, with a word on each line.
    """
    exits: list[ProgramExit] = []
    running: dict[str, int] = {}
    for record in os.fsdecode(log.read_bytes()).split("\0") if log.is_file() else ():
        match record.split("\t", 3):
            case ["began", process, program, arguments]:
                running[process] = len(exits)
                exits.append(ProgramExit(program, arguments, None))
            case ["failed", process, status, caller] if process in running and status.isdigit():
                call = replace(exits[running[process]], status=int(status))
                exits[running[process]] = replace(call, is_expected=is_expected(call, caller))
            case ["exiting" | "ended" as event, process, status] if process in running and status.isdigit():
                index = running.pop(process) if event == "ended" else running[process]
                exited = event == "exiting" or (exits[index].exited and exits[index].status == int(status))
                exits[index] = replace(exits[index], status=int(status), exited=exited)
    return exits


def ending_inside_script(ending: Ending, exits: Sequence[ProgramExit]) -> Ending:
    """If a program that a script started has crashed, return that ending, and otherwise the script's own."""
    if ending.code is None:
        return ending
    if crash := next((each.signal for each in exits if each.signal in _CRASHES), None):
        return Ending(signal=crash)
    # The program that crashed may be one that is not watched.
    is_signal = ending.code - 128 in _CRASHES and not any(each.status == ending.code for each in exits)
    return Ending(signal=ending.code - 128) if is_signal else ending


def failure_lost_in_pipe(script: str, exits: Iterable[ProgramExit]) -> ProgramExit | None:
    """A program that failed in front of a pipe, in a script that has no means to expect a failure.

    In any other script, only its author knows whether the failure was meant.
    """
    if _MAY_EXPECT_FAILURE.search(script):
        return None
    failed = (each for each in exits if each.has_failed)
    return next((each for each in failed if re.search(re.escape(basename(each.program)) + _UP_TO_A_PIPE, script)), None)


def hidden_failures(exits: Iterable[ProgramExit]) -> dict[str, list[str]]:
    """Describe each program that failed or was left running, although its script exited 0. List those calls too."""
    hidden = (each for each in exits if each.status not in (0, _CLOSED_PIPE) and not each.is_expected)
    failed = grouped(hidden, lambda each: (each.program, each.how))
    return {
        f"{program} {how}, and the script passed all the same": sorted(
            {steady(f"{each.command} {how}") for each in calls}
        )
        for (program, how), calls in sorted(failed.items())
    }


def failure_only_here(ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit], reference: str) -> str:
    """Describe a program that failed here and not in the same way in the reference cell, if there is one."""
    for here, there in _paired(ours, theirs):
        if failure := _failure_without_match(here, there):
            other = _failure_without_match(there, here) or next((each for each in there if each.status == 0), None)
            contrast = f"in {reference} it {other.how}" if other else f"that did not happen in {reference}"
            return f"{failure.command} {failure.how}, which the script hid; {contrast}"
    return ""


def failure_only_there(ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit]) -> ProgramExit | None:
    """A program that failed in the reference cell, and succeeded here."""
    succeeded = ((here, there) for here, there in _paired(ours, theirs) if any(each.status == 0 for each in here))
    return next(filter(None, (_failure_without_match(there, here) for here, there in succeeded)), None)


def _paired(ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit]) -> Iterable[_Sides]:
    """Pair the runs of each program in two cells by their arguments, or by the program alone where those differ."""
    # A program that skips itself in one cell has not failed there. It still gets the gap of `hidden_failures`.
    ours, theirs = (
        [replace(each, status=0) if each.status == _SKIPPED else each for each in side] for side in (ours, theirs)
    )

    # A copy of a program has a path of its own in a native cell, and the original's under an emulator.
    def call(each: ProgramExit) -> tuple[str, str]:
        return basename(each.program), each.arguments

    shared = set(map(call, ours)) & set(map(call, theirs))
    pairs: dict[tuple[str, ...], _Sides] = defaultdict(lambda: ([], []))
    for side, exits in enumerate((ours, theirs)):
        for each in exits:
            pairs[call(each) if call(each) in shared else call(each)[:1]][side].append(each)
    return pairs.values()


def _failure_without_match(exits: list[ProgramExit], others: list[ProgramExit]) -> ProgramExit | None:
    """Find a failure among `exits` that `others` does not have. Each uncertain ending there matches any one failure."""
    unmatched: Counter[int | None] = Counter(each.status for each in exits if each.is_certain and each.status)
    unmatched -= Counter(each.status for each in others)
    if unmatched.total() <= sum(not each.is_certain for each in others):
        return None
    return next(each for each in exits if each.status in unmatched)
