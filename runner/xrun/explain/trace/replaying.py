"""Tells the differences that matter from the harmless ones, by giving the failing cell the passing cell's values.

If the finding goes away once some lines have the right values, everything after them computes correctly. The line to
report is the first whose values make a difference to those lines.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from xrun.explain.trace.partings import Parting
from xrun.explain.trace.records import Line, Trace, Watch
from xrun.record.model import grouped

_MOST_RUNS = 40
_MOST_SECONDS = 120
_TRIED_ALONE = 6


@dataclass(frozen=True)
class Replay:
    """A run of the failing cell in which some values were replaced."""

    trace: Trace
    passes: bool = False
    breaks: bool = False
    """Whether it crashes or hangs in a new way, as when it is given the other architecture's size of a type."""


class _OutOfRuns(Exception):
    pass


class Replayer:
    def __init__(
        self, ours: Trace, theirs: Trace, partings: list[Parting], run: Callable[[Mapping[int, Watch]], Replay]
    ) -> None:
        self._ours, self._theirs, self._run, self._end = ours, theirs, run, time.monotonic() + _MOST_SECONDS
        self._by_line = grouped((each for each in partings if each.is_ordered), lambda each: each.site.line)
        self._replays: dict[tuple[Line, ...], Replay] = {(): Replay(ours)}

    def first_that_matters(self) -> Parting | None:
        """Return None if no lines are found whose right values make the case pass."""
        lines, found = list(self._by_line), None
        with suppress(_OutOfRuns):
            if enough := self._shortest_start(lines):
                found = enough[-1]
                found = self._first_feeding(found, enough[:-1]) or self._first_needed(enough)
            else:
                found = next((line for line in lines[:_TRIED_ALONE] if self._replay([line]).passes), None)
        return self._by_line[found][0] if found else None

    def _shortest_start(self, lines: list[Line]) -> list[Line]:
        """The fewest of the first lines that make the case pass. Lines whose replay does harm are left out."""
        lines, done, step = list(lines), 0, 1

        def has_effect(count: int) -> bool:
            return self._replay(lines[:count]).passes or self._does_harm(lines[:count])

        while done < len(lines):
            end = min(done + step, len(lines))
            if not has_effect(end):
                done, step = end, step * 2
                continue
            end = bisect_left(range(end), True, done + 1, key=has_effect)
            if self._replay(lines[:end]).passes:
                return lines[:end]
            del lines[end - 1]
            done, step = end - 1, 1
        return []

    def _does_harm(self, lines: list[Line]) -> bool:
        """Whether a replay spoils more sites than it mends.

        That happens if a difference is meant to be there, like that in the bytes of a number that is being copied.
        """
        replay, balance = self._replay(lines), 0
        for key, site in replay.trace.sites.items():
            before, right = self._ours.sites.get(key), self._theirs.sites.get(key)
            if before and right and site.count == right.count:
                balance += (site.contents == right.contents) - (before.contents == right.contents)
        return replay.breaks or balance < 0

    def _first_feeding(self, last: Line, earlier: list[Line]) -> Line | None:
        """The first of the earlier lines whose values reach the last one, and differ by more than their last bits."""
        earlier, site = (
            [line for line in earlier if not self._by_line[line][0].is_in_last_bits],
            self._by_line[last][0].site,
        )

        def reaches(count: int) -> bool:
            return self._replay(earlier[:count]).trace.sites.get(site.key, site).contents != site.contents

        return earlier[bisect_left(range(1, len(earlier)), True, key=reaches)] if reaches(len(earlier)) else None

    def _first_needed(self, enough: list[Line]) -> Line:
        def fails_without(first: int) -> bool:
            return not self._replay(enough[first:]).passes

        if len(enough) == 1 or not fails_without(-1):
            return enough[-1]
        return enough[bisect_left(range(1, len(enough)), True, key=fails_without)]

    def _replay(self, lines: list[Line]) -> Replay:
        if (chosen := tuple(lines)) not in self._replays:
            if len(self._replays) > _MOST_RUNS or (len(self._replays) > 1 and time.monotonic() > self._end):
                raise _OutOfRuns
            partings = (each for line in lines for each in self._by_line[line])
            watches = {each.site.key: Watch(each.start, 1, len(each.theirs), each.theirs[:, 0]) for each in partings}
            self._replays[chosen] = self._run(watches)
        return self._replays[chosen]


def origin(parting: Parting, partings: list[Parting]) -> Parting:
    """The parting at which the same two values last appeared before, or else one that has lost high bits.

    Replaying does not find a place whose type is too narrow for the right value, nor one that sets a constant.
    """
    if parting.site.kind == "branch":
        return parting
    is_common = {parting.got, parting.reference} <= {0, 1}
    times = {
        time: each
        for each in partings
        if each.clock < parting.clock and each.site.kind != "branch"
        if each.site.function == parting.site.function or not is_common
        if (time := each.time_of(parting.got, parting.reference)) and time < parting.clock
    }
    if times:
        return times[max(times)]
    earlier = (each for each in partings if each.clock < parting.clock and parting.site.kind == "argument")
    return next((each for each in earlier if each.is_cut_off), parting)
