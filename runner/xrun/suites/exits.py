"""Tracks how each program that a script started has ended, even if the script ignored its exit status."""

import os
import re
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename

from xrun.machines.base import Ending
from xrun.phrases import some_of
from xrun.record.model import RaisedWarning
from xrun.warning_kinds import WarningKind

_CLOSED_PIPE = 128 + signal.SIGPIPE
"""The status of a program that SIGPIPE killed. It is no failure, since in `program | head` it depends on timing."""
_SKIPPED = 77
"""The status with which a test says, by the convention of Automake and Meson, that it does not apply."""


@dataclass(frozen=True, slots=True)
class ProgramExit:
    program: str
    arguments: str
    status: int | None
    """The exit status as a shell reports it, or None if the program was still running when the script ended."""

    def tidied(self, tidy: Callable[[str], str]) -> "ProgramExit":
        """Return a copy whose paths have been through `tidy`, so that it can be compared with another cell's."""
        # Libtool keeps a program in .libs if it is linked dynamically, which it may be in only some of the cells.
        program = re.sub(r"(^|/)\.libs/(lt-)?", r"\1", tidy(self.program).removeprefix("./"))
        return ProgramExit(program, tidy(self.arguments), self.status)

    @property
    def is_certain(self) -> bool:
        """Whether the status is known, and does not depend on timing."""
        return self.status not in (None, _CLOSED_PIPE)

    @property
    def command(self) -> str:
        return " ".join(f"{self.program} {self.arguments}".split())[:100]

    @property
    def how(self) -> str:
        if self.status is None:
            return "was still running when the script ended"
        by_signal = 128 < self.status < 128 + signal.SIGRTMIN
        return f"was {Ending(signal=self.status - 128)}" if by_signal else str(Ending(code=self.status))


def read_exits(log: Path) -> list[ProgramExit]:
    """Parse the records that supervise.sh and watcher.c write.

    The result is in the order in which the programs began.
    """
    exits: list[ProgramExit] = []
    running: dict[str, int] = {}
    for record in os.fsdecode(log.read_bytes()).split("\0") if log.is_file() else ():
        match record.split("\t", 3):
            case ["began", process, program, arguments]:
                running[process] = len(exits)
                exits.append(ProgramExit(program, arguments, None))
            case ["exiting" | "ended" as event, process, status] if process in running and status.isdigit():
                index = running.pop(process) if event == "ended" else running[process]
                exits[index] = replace(exits[index], status=int(status))
    return exits


def hidden_failures(exits: Iterable[ProgramExit]) -> list[str]:
    """Describe each program that failed or was left running, although the script that started it exited 0."""
    failed = {(each.program, each.how) for each in exits if each.status not in (0, _CLOSED_PIPE)}
    return [f"{program} {how}, and the script passed all the same" for program, how in sorted(failed)]


def warn_if_fewer_programs(
    ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit], reference: str, suite: str
) -> list[RaisedWarning]:
    """Warn if a script started fewer different programs than it did in the reference cell.

    Only the number counts, so it is fine to start as many programs under other names.
    """
    here, there = ({basename(each.program) for each in exits} for exits in (ours, theirs))
    if len(here) >= len(there):
        return []
    message = f"the script did not start {some_of(sorted(there - here), 3)}, as it does in {reference}"
    remedy = "See whether the build has passed over a failure."
    return [RaisedWarning(kind=WarningKind.PROGRAM_NOT_RUN, message=message, remedy=remedy, suite=suite)]


def describe_different_exit(ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit], reference: str) -> str:
    """Describe a program that ended differently than in the reference cell, if there is one.

    The runs of a program in the two cells are paired by their arguments. Runs whose arguments the other cell never used
    are paired by the program alone.
    """
    # A program that skips itself in one cell has not failed there. It still gets the warning of `hidden_failures`.
    ours, theirs = (
        [replace(each, status=0) if each.status == _SKIPPED else each for each in side] for side in (ours, theirs)
    )
    shared = {(each.program, each.arguments) for each in ours} & {(each.program, each.arguments) for each in theirs}
    pairs: dict[tuple[str, str | None], tuple[list[ProgramExit], list[ProgramExit]]] = defaultdict(lambda: ([], []))
    for side, exits in enumerate((ours, theirs)):
        for each in exits:
            pairs[each.program, each.arguments if (each.program, each.arguments) in shared else None][side].append(each)
    for here, there in pairs.values():
        if failure := _failure_without_match(here, there):
            other = _failure_without_match(there, here) or next((each for each in there if each.status == 0), None)
            contrast = f"in {reference} it {other.how}" if other else f"that did not happen in {reference}"
            return f"{failure.command} {failure.how}, which the script hid; {contrast}"
        if (failure := _failure_without_match(there, here)) and any(each.status == 0 for each in here):
            return f"{failure.command} exited with status 0; in {reference} it {failure.how}, which the script hid"
    return ""


def _failure_without_match(exits: list[ProgramExit], others: list[ProgramExit]) -> ProgramExit | None:
    """Find a failure among `exits` that `others` does not have. Each uncertain ending there matches any one failure."""
    unmatched: Counter[int | None] = Counter(each.status for each in exits if each.is_certain and each.status)
    unmatched -= Counter(each.status for each in others)
    if unmatched.total() <= sum(not each.is_certain for each in others):
        return None
    return next(each for each in exits if each.status in unmatched)
