"""Finds the first value at each site that differs between two cells, within a fixed amount of memory.

Digests show which sites differ. A site with too many values to keep is narrowed down in further runs, by comparing its
digest at regular intervals.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from xrun.compare.types import Array
from xrun.explain.trace.records import MOST_ENTRIES, MOST_WATCHES, Site, Trace, Watch

RunBoth = Callable[[Mapping[int, Watch]], tuple[Trace, Trace]]

_MOST_COMPLETED = 16
_LAST_BITS = 1e-5
"""A relative difference that a few roundings in single precision can cause."""


@dataclass(frozen=True, kw_only=True)
class Parting:
    """The first value at one site that differs."""

    site: Site
    their_site: Site
    got: int
    reference: int
    clock: int
    their_clock: int
    start: int
    """The number of the first value in `ours` and `theirs`."""
    ours: Array
    theirs: Array
    is_ordered: bool
    """Whether the values come in the same order in every run. With threads they may not."""

    @property
    def is_in_last_bits(self) -> bool:
        numbers = self.site.number(self.got), self.their_site.number(self.reference)
        return self.site.type.startswith("f") and math.isclose(*numbers, rel_tol=_LAST_BITS)

    @property
    def is_cut_off(self) -> bool:
        """Whether the failing cell's type has no room for the right value. All ones, as in SIZE_MAX, are meant so."""
        if self.site.type not in ("u32", "i32") or self.their_site.type not in ("u64", "i64"):
            return False
        return (self.got - self.reference) % 2**32 == 0 and self.reference != 2**64 - 1

    @property
    def is_reversed_bytes(self) -> bool:
        """Whether the site copies a number byte by byte, so that its values are meant to come in another order."""
        if self.site.type not in ("u8", "i8") or not (places := first_unequal(self.ours, self.theirs)):
            return False
        ours, theirs = (each[places[0] : places[0] + 16, 0].tolist() for each in (self.ours, self.theirs))
        return any(ours[:size] == theirs[:size][::-1] for size in range(2, min(len(ours), len(theirs)) + 1, 2))

    def time_of(self, got: int, reference: int) -> int | None:
        """When the site first had this pair of values, if it ever did."""
        length = min(len(self.ours), len(self.theirs))
        same = (self.ours[:length, 0] == np.uint64(got)) & (self.theirs[:length, 0] == np.uint64(reference))
        return int(self.ours[same.argmax(), 1]) if same.any() else None


def partings(ours: Trace, theirs: Trace, run_both: RunBoth) -> list[Parting]:
    """The partings of two traces, with the earliest first. Sites that vary from run to run are left out."""
    pairs = [(site, theirs.sites[key]) for key, site in ours.sites.items() if key in theirs.sites and site.type]
    differing = [pair for pair in pairs if pair[0].contents != pair[1].contents]
    # The same values in another order are usually harmless, so they count only if nothing else differs.
    differing = differing or [pair for pair in pairs if pair[0].in_order != pair[1].in_order]
    differing = sorted(differing, key=lambda pair: pair[0].first)[:MOST_WATCHES]
    if not differing:
        return []
    watches, again, theirs_again = _narrowed({a.key: max(a.count, b.count) for a, b in differing}, run_both)
    found = []
    for site, their_site in differing:
        key, runs = site.key, ((site, again.sites.get(site.key)), (their_site, theirs_again.sites.get(site.key)))
        if any(second is None or first.contents != second.contents for first, second in runs):
            continue
        is_ordered = all(second and first.in_order == second.in_order for first, second in runs)
        a, b = again.entries[key], theirs_again.entries[key]
        is_whole = len(a) == site.count and len(b) == their_site.count
        if places := first_unequal(a, b) if is_ordered else first_unmatched(a, b) if is_whole else None:
            (got, clock), (reference, their_clock) = a[places[0]].tolist(), b[places[1]].tolist()
            parting = Parting(
                site=site, their_site=their_site, got=got, reference=reference, clock=clock, their_clock=their_clock,
                start=watches[key].start, ours=a, theirs=b, is_ordered=is_ordered,
            )  # fmt: skip
            found.append(parting)
    found = [each for each in found if not each.is_reversed_bytes] or found
    return sorted(found, key=lambda each: each.clock)


def with_all_values(found: list[Parting], run_theirs: Callable[[Mapping[int, Watch]], Trace]) -> list[Parting]:
    """Give the first partings as many of the passing cell's values as there is room for, to be replayed."""
    counts = {each.site.key: each.their_site.count - each.start for each in found[:_MOST_COMPLETED]}
    lacking = [each for each in found[:_MOST_COMPLETED] if len(each.theirs) < counts[each.site.key]]
    if not lacking:
        return found
    share = _fair_share(sorted(counts[each.site.key] for each in lacking))
    entries = run_theirs({e.site.key: Watch(e.start, 1, min(share, counts[e.site.key])) for e in lacking}).entries
    return [replace(each, theirs=entries.get(each.site.key, each.theirs)) for each in found]


def _narrowed(counts: dict[int, int], run_both: RunBoth) -> tuple[dict[int, Watch], Trace, Trace]:
    """Run both cells until each site's watch has its single values, and includes the first that differs."""
    share = _fair_share(sorted(counts.values()))
    windows = {key: (0, count) for key, count in counts.items()}
    while True:
        watches = {
            key: Watch(start, -(-span // share), min(share, counts[key] - start))
            for key, (start, span) in windows.items()
        }
        ours, theirs = run_both(watches)
        if not (coarse := {key: each for key, each in watches.items() if each.stride > 1}):
            return watches, ours, theirs
        for key, watch in coarse.items():
            index, _ = first_unequal(ours.entries[key], theirs.entries[key]) or (0, 0)
            windows[key] = (min(watch.start + index * watch.stride, counts[key] - 1), watch.stride)


def _fair_share(counts: list[int]) -> int:
    """The most entries that one site may have. Sites with few values leave more to the others. `counts` is sorted."""
    room = MOST_ENTRIES // 2  # `with_all_values` needs the other half
    for done, count in enumerate(counts):
        if count > (share := room // (len(counts) - done)):
            return share
        room -= count
    return counts[-1]


def first_unequal(ours: Array, theirs: Array) -> tuple[int, int] | None:
    length = min(len(ours), len(theirs))
    unequal = ours[:length, 0] != theirs[:length, 0]
    return (int(unequal.argmax()),) * 2 if unequal.any() else None


def first_unmatched(ours: Array, theirs: Array) -> tuple[int, int] | None:
    """The first value on each side that the other side has nowhere."""
    only_ours, only_theirs = ~np.isin(ours[:, 0], theirs[:, 0]), ~np.isin(theirs[:, 0], ours[:, 0])
    return (int(only_ours.argmax()), int(only_theirs.argmax())) if only_ours.any() and only_theirs.any() else None
