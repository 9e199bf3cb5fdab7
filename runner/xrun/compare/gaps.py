"""How far apart printed numbers are. They may have more digits, or a wider range, than a float64."""

import sys
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

import numpy as np

from xrun.compare.distance import float_steps
from xrun.compare.printed import SHORT_DIGITS, Kind, Numbers, exact_values, is_ordinary
from xrun.compare.types import Array

_ROUNDED = Context(prec=25, Emin=MIN_EMIN, Emax=MAX_EMAX)
_SMALLEST, _LARGEST = 5e-324, sys.float_info.max


@dataclass(frozen=True, slots=True)
class Gaps:
    """Of the numbers as printed. A gap is 0 only between equal numbers."""

    absolute: Array
    relative: Array
    """Infinite where only the reference is 0, or next to nothing beside the gap."""
    ulp: Array
    """Printed numbers have no type, so these are the steps of a float64."""
    fits: Array
    """Whether both lie in the range of a float64. Elsewhere `ulp` means nothing."""


def gaps_between(got: Numbers, reference: Numbers) -> Gaps:
    """No number is NaN or an infinity."""
    x, y = got.values, reference.values
    absolute, larger = np.abs(x - y), np.maximum(np.abs(x), np.abs(y))
    got_hex, reference_hex = got.kinds == Kind.HEX_FLOAT, reference.kinds == Kind.HEX_FLOAT
    short = got.short & reference.short
    decimal = short & ~got_hex & ~reference_hex
    ordinary = is_ordinary(x) & is_ordinary(y)
    close = np.flatnonzero(decimal & (absolute > 0) & (absolute < larger / 2))
    absolute[close] = _to_printed_digits(absolute[close], larger[close])

    settled = decimal | (short & got_hex & reference_hex & ordinary)
    if (long := np.flatnonzero(~settled & ordinary)).size:
        exact = map(_ROUNDED.subtract, exact_values(got[long]), exact_values(reference[long]))
        absolute[long] = np.abs([float(gap) or _float(gap) for gap in exact])
    relative = np.where(absolute > 0, absolute / np.abs(y), 0.0)
    fits = np.ones(len(got), bool)
    extreme = np.flatnonzero(~settled & ~ordinary)
    for at, a, b in zip(extreme.tolist(), exact_values(got[extreme]), exact_values(reference[extreme]), strict=True):
        gap = _ROUNDED.subtract(a, b)
        absolute[at] = _float(gap)
        relative[at] = _float(_ROUNDED.divide(gap, b)) if b else np.inf if gap else 0.0
        fits[at] = (not a or 0 < abs(x[at]) < np.inf) and (not b or 0 < abs(y[at]) < np.inf)
    ulp = np.maximum(float_steps(x.view("<u8"), y.view("<u8")), absolute > 0)
    return Gaps(absolute, relative, ulp, fits)


def _to_printed_digits(gaps: Array, sizes: Array) -> Array:
    """In float64, 1.1 - 1.0 is more than 0.1. Neither has a digit this far down, so rounding there undoes the error."""
    digits = SHORT_DIGITS - np.floor(np.log10(sizes))
    scale = 10.0 ** np.abs(digits)
    return np.asarray(np.where(digits >= 0, np.rint(gaps * scale) / scale, np.rint(gaps / scale) * scale))


def _float(value: Decimal) -> float:
    """Its size, kept from becoming 0 or infinite."""
    size = abs(float(value))
    return size if 0 < size <= _LARGEST or not value else min(max(size, _SMALLEST), _LARGEST)
