"""Makes the inputs of a failing call as simple as they can be while it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from xrun.compare.types import TYPES, Array, ElementType, rounded
from xrun.suites.arrays.calls import Call
from xrun.suites.arrays.model import Argument, Role

BATCH = 64
"""The most candidates that are tried in one start of the program."""
_BATCH_BYTES = 64 << 20
_MOST_SIMPLIFIED = 64

Values = dict[str, Array]


def simplest(call: Call, fails: Callable[[list[Call]], list[bool]]) -> Call:
    """Simplify a failing call. As many elements as possible are set to zero, and the rest then get plainer values."""

    def still_fail(candidates: list[Values]) -> list[bool]:
        return fails([replace(call, values=values) for values in candidates]) if candidates else []

    values, width = call.values, max(2, min(BATCH, _BATCH_BYTES // max(1, call.record.size)))
    # Integer scalars are left alone. They are sizes and strides, which must go on fitting the buffers.
    scalars = [each for each in call.record.arguments if each.role is Role.SCALAR and not TYPES[each.dtype].is_integer]
    # Zeroing elements of one array can allow more zeros in another, so this is repeated.
    for _ in range(3):
        before = values
        for argument in call.arrays:
            values = _zeroed(values, argument.name, still_fail, width)
        if values is before:
            break
    for argument in (*scalars, *call.arrays):
        values = _simplified(values, argument, still_fail)
    return replace(call, values=values)


def _with(values: Values, name: str, places: Array | int, bits: int) -> Values:
    """Return a copy of the values in which the elements of `name` at `places` are set to `bits`."""
    changed = values[name].copy()
    changed[places] = bits
    return values | {name: changed}


def _zeroed(values: Values, name: str, still_fail: Callable[[list[Values]], list[bool]], width: int) -> Values:
    """Set as many elements of one array to zero as possible, by delta debugging.

    Up to `width` candidates are tried in each start of the program.
    """
    pieces = 1
    while (non_zero := np.flatnonzero(values[name])).size and pieces <= 16 * width:
        parts = np.array_split(non_zero, pieces := min(pieces, non_zero.size))
        alone = [np.setdiff1d(non_zero, part, assume_unique=True) for part in parts] if 1 < pieces <= width else []
        kept = still_fail([_with(values, name, rest, 0) for rest in alone])
        if any(kept):
            values, pieces = _with(values, name, alone[kept.index(True)], 0), 2
            continue
        before = values
        for start in range(0, pieces, width):
            batch = parts[start : start + width]
            fails = still_fail([_with(values, name, part, 0) for part in batch])
            removable = [part for part, fail in zip(batch, fails, strict=True) if fail]
            # Each of these parts can be zeroed on its own. Zero as many of them together as keep the call failing.
            together = [_with(values, name, np.concatenate(removable[:n]), 0) for n in range(len(removable), 0, -1)]
            values = next((each for each, fail in zip(together, still_fail(together), strict=True) if fail), values)
        if values is before and pieces == non_zero.size:
            break
        pieces = pieces if values is not before else pieces * 4
    return values


def _simpler(kind: ElementType, bits: int) -> Iterator[int]:
    """Yield values to try in place of `bits`, the simplest first."""
    if kind.is_integer:
        top = 1 << max(bits.bit_length() - 1, 0)
        yield from (1, *([256**kind.unit - 1] if kind.family == "signed" else []), top)
        return
    part = TYPES[f"float{8 * kind.unit}"] if kind.parts == 2 else kind
    yield from (int(rounded(number, part)[0]) for number in (1.0, -1.0))
    yield from (bits >> drop << drop for kept in (0, 1, 2, 4, 8, 16, 32) if (drop := kind.mantissa - kept) > 0)


def _simplified(values: Values, argument: Argument, still_fail: Callable[[list[Values]], list[bool]]) -> Values:
    name, kind = argument.name, TYPES[argument.dtype]
    non_zero = np.flatnonzero(values[name])
    if non_zero.size > 1 and still_fail([ones := _with(values, name, non_zero, next(_simpler(kind, 1)))])[0]:
        return ones
    for place in non_zero[:_MOST_SIMPLIFIED].tolist():
        options = list(dict.fromkeys([*_simpler(kind, own := int(values[name][place])), own]))
        candidates = [_with(values, name, place, bits) for bits in options[: options.index(own)]]
        values = next((each for each, fail in zip(candidates, still_fail(candidates), strict=True) if fail), values)
    return values
