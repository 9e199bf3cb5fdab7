"""How each program that a script started has ended, whatever the script made of it."""

import os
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
"""Whether a program meets it, as in front of `head`, is a matter of timing."""


@dataclass(frozen=True, slots=True)
class ProgramExit:
    program: str
    arguments: str
    status: int | None
    """As a shell gives it. None if the program had not ended when the script did."""

    @property
    def is_certain(self) -> bool:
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
    """From the records of supervise.sh and watcher.c, in the order in which the programs began."""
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


def hidden_failures(exits: Iterable[ProgramExit], suite: str) -> list[RaisedWarning]:
    """For a script that has exited 0."""
    failed = {(each.program, each.how) for each in exits if each.status not in (0, _CLOSED_PIPE)}
    return [
        RaisedWarning(
            kind=WarningKind.HIDDEN_FAILURE,
            message=f"{program} {how}, and the script passed all the same",
            remedy="Let the script fail with it, or make the program a case of its own.",
            suite=suite,
        )
        for program, how in sorted(failed)
    ]


def none_started(suite: str) -> RaisedWarning:
    return RaisedWarning(
        kind=WarningKind.PROGRAM_NOT_RUN,
        message="the command started none of the programs that the build made",
        remedy="Start a program by its path, as in ./NAME; a bare name finds an installed copy.",
        suite=suite,
    )


def fewer_started(
    ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit], reference: str, suite: str
) -> list[RaisedWarning]:
    """If a script starts fewer programs than in the reference cell. As many under other names are fine."""
    here, there = ({basename(each.program) for each in exits} for exits in (ours, theirs))
    if len(here) >= len(there):
        return []
    message = f"the script did not start {some_of(sorted(there - here), 3)}, as it does in {reference}"
    remedy = "See whether the build has passed over a failure."
    return [RaisedWarning(kind=WarningKind.PROGRAM_NOT_RUN, message=message, remedy=remedy, suite=suite)]


def other_exit(ours: Sequence[ProgramExit], theirs: Sequence[ProgramExit], reference: str) -> str:
    """Describes a program that ended otherwise than in the reference cell, if there is one.

    Runs are paired by their arguments. Those whose arguments the other cell never used are paired by their program.
    """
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
    """An uncertain ending among the `others` matches any one failure."""
    unmatched: Counter[int | None] = Counter(each.status for each in exits if each.is_certain and each.status)
    unmatched -= Counter(each.status for each in others)
    if unmatched.total() <= sum(not each.is_certain for each in others):
        return None
    return next(each for each in exits if each.status in unmatched)


def tidied(exits: Iterable[ProgramExit], tidy: Callable[[str], str]) -> tuple[ProgramExit, ...]:
    return tuple(
        ProgramExit(tidy(each.program).removeprefix("./"), tidy(each.arguments), each.status) for each in exits
    )
