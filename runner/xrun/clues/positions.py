"""Patterns in where the mismatches lie."""

from collections.abc import Iterator

import numpy as np

from xrun.compare.arrays import Comparison
from xrun.compare.types import Array
from xrun.record.model import Suspicion

_MOST_ELEMENTS = 1 << 24


def from_positions(comparison: Comparison) -> list[Suspicion]:
    result = comparison.result
    if comparison.mask is None or not 1 < result.size <= _MOST_ELEMENTS or result.mismatched == result.size:
        return []
    flags = comparison.mask.flags().reshape(-1, result.shape[-1])
    for cause, evidence in _patterns(flags):
        return [Suspicion(cause=cause, basis="positions", evidence=evidence)]
    return []


def _patterns(flags: Array) -> Iterator[tuple[str, str]]:
    height, width = flags.shape
    rows, columns = np.flatnonzero(flags.any(axis=1)), np.flatnonzero(flags.any(axis=0))
    count, noun = int(flags.sum()), "elements" if height == 1 else "columns"
    if height > 2 and rows.tolist() == [height - 1] and count >= min(width, max(2, width // 2)):
        evidence = f"only the last row ({height - 1}) is wrong, as when a load runs past the end of an input"
        yield "out-of-bounds", evidence
    for lanes in (2, 4, 8, 16, 32, 64):
        tail = width % lanes
        if width > lanes and tail and columns[0] == width - tail and count >= 0.6 * tail * height:
            yield "unknown", f"only the {noun} past the last multiple of {lanes} are wrong: the tail of a vector loop"
    if count >= 4 and columns.size >= 0.3 * width and np.unique(columns % 2).size == 1 and width >= 4:
        yield "unknown", f"only every other lane is wrong (the {'odd' if columns[0] % 2 else 'even'} {noun})"
    for name, places, length in ((noun, columns, width), ("rows", rows, height)):
        in_one_half = places[0] >= length // 2 or places[-1] < (length + 1) // 2
        if length >= 4 and count >= max(4, 0.35 * flags.size) and in_one_half:
            yield "unknown", f"only the {'second' if places[0] else 'first'} half of the {name} is wrong"
    for lanes in (4, 8, 16, 32, 64):
        halves = np.unique(columns % lanes // (lanes // 2))
        if width >= 2 * lanes and halves.size == 1 and count >= 0.35 * flags.size:
            yield "vector-length", f"only the {('lower', 'upper')[halves[0]]} half of every {lanes} lanes is wrong"
