"""Tells the differences that matter from the harmless ones, by giving the failing cell the passing cell's values.

If the finding goes away once some lines have the right values, everything after them computes correctly.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from enum import Enum, auto

from xrun.explain.trace.partings import Parting
from xrun.explain.trace.records import Line, Trace, Watch
from xrun.record.model import grouped

_MOST_RUNS = 40
_MOST_SECONDS = 120
_TRIED_ALONE = 6


class Outcome(Enum):
    STILL_FAILS = auto()
    PASSES = auto()
    BREAKS = auto()
    """It crashes or hangs in a new way, as when it is given the other architecture's size of a type."""


class _OutOfRuns(Exception):
    pass


class Replayer:
    def __init__(self, partings: list[Parting], run: Callable[[Mapping[int, Watch]], tuple[Outcome, Trace]]) -> None:
        self._by_line = grouped((each for each in partings if each.is_ordered), lambda each: each.site.line)
        self._run, self._end = run, time.monotonic() + _MOST_SECONDS
        self._replays: dict[tuple[Line, ...], tuple[Outcome, set[Line]]] = {}

    def first_that_matters(self) -> Parting | None:
        """The earliest parting among as few lines as make the case pass, or None if no such lines are found."""
        lines, enough = list(self._by_line), list[Line]()
        try:
            enough = self._shortest_start(lines)
            if len(enough) > 1 and (feeding := self._feeding(enough[-1], enough[:-1])):
                enough = feeding
            elif len(enough) != 1 and (single := self._enough_alone(enough[-1:] or lines[:_TRIED_ALONE])):
                enough = single
            elif enough:
                needed = bisect_left(range(1, len(enough)), True, key=lambda first: not self._passes(enough[first:]))
                enough = enough[needed:]
        except _OutOfRuns:
            enough = enough[-1:]
        return self._by_line[enough[0]][0] if enough else None

    def _feeding(self, last: Line, earlier: list[Line]) -> list[Line]:
        """The first of the earlier lines whose values reach the last one, if that only prints or checks them.

        Right values in such a line make any case pass. The search ends there if one fault hides another.
        """
        earlier = [line for line in earlier if not self._by_line[line][0].is_in_last_bits]
        if self._by_line[last][0].site.kind not in ("argument", "branch") or last not in self._replay(earlier)[1]:
            return []
        first = bisect_left(range(1, len(earlier)), True, key=lambda count: last in self._replay(earlier[:count])[1])
        return [earlier[first]]

    def _shortest_start(self, lines: list[Line]) -> list[Line]:
        """The fewest of the first lines that make the case pass. Lines that break it are left out."""
        lines, harmless, step = list(lines), 0, 1
        while harmless < len(lines):
            end = min(harmless + step, len(lines))
            if self._outcome(lines[:end]) is Outcome.STILL_FAILS:
                harmless, step = end, step * 2
                continue
            end = bisect_left(
                range(end), True, harmless + 1, key=lambda n: self._outcome(lines[:n]) is not Outcome.STILL_FAILS
            )
            if self._passes(lines[:end]):
                return lines[:end]
            del lines[end - 1]
            harmless, step = end - 1, 1
        return []

    def _enough_alone(self, lines: list[Line]) -> list[Line]:
        return next(([line] for line in lines if self._passes([line])), [])

    def _passes(self, lines: list[Line]) -> bool:
        return self._outcome(lines) is Outcome.PASSES

    def _outcome(self, lines: list[Line]) -> Outcome:
        return self._replay(lines)[0]

    def _replay(self, lines: list[Line]) -> tuple[Outcome, set[Line]]:
        """Run with the passing cell's values in these lines. Return the outcome, and the lines whose values change."""
        if not lines:
            return Outcome.STILL_FAILS, set()
        if (chosen := tuple(lines)) not in self._replays:
            if len(self._replays) >= _MOST_RUNS or (self._replays and time.monotonic() > self._end):
                raise _OutOfRuns
            partings = (each for line in lines for each in self._by_line[line])
            outcome, trace = self._run(
                {each.site.key: Watch(each.start, 1, len(each.theirs), each.theirs[:, 0]) for each in partings}
            )
            before = (group[0].site for group in self._by_line.values())
            changed = {site.line for site in before if trace.sites.get(site.key, site).contents != site.contents}
            self._replays[chosen] = outcome, changed
        return self._replays[chosen]


def origin(parting: Parting, partings: list[Parting]) -> Parting:
    """The parting at which the same two values first appeared, if they were only handed on from there.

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
    return times[min(times)] if times else parting
