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
    """The differences between pairs of numbers, exactly as printed. A gap is 0 only between equal numbers."""

    absolute: Array
    relative: Array
    """This is infinite where only the reference is 0, or where the reference is so small that the ratio overflows."""
    ulp: Array
    """Printed numbers have no type, so the distance in ULP is measured as if they were float64."""
    fits: Array
    """Whether both lie in the range of a float64. Elsewhere `ulp` means nothing."""


def gaps_between(got: Numbers, reference: Numbers) -> Gaps:
    """Measure the gap between each pair of numbers. The caller must leave out NaNs and infinities."""
    x, y = got.values, reference.values
    absolute, larger = np.abs(x - y), np.maximum(np.abs(x), np.abs(y))
    got_hex, reference_hex = got.kinds == Kind.HEX_FLOAT, reference.kinds == Kind.HEX_FLOAT
    short = got.short & reference.short
    decimal = short & ~got_hex & ~reference_hex
    ordinary = is_ordinary(x) & is_ordinary(y)
    close = np.flatnonzero(decimal & (absolute > 0) & (absolute < larger / 2))
    absolute[close] = _to_printed_digits(absolute[close], larger[close])

    float_suffices = decimal | (short & got_hex & reference_hex & ordinary)
    if (long := np.flatnonzero(~float_suffices & ordinary)).size:
        exact = map(_ROUNDED.subtract, exact_values(got[long]), exact_values(reference[long]))
        absolute[long] = np.abs([float(gap) or _clamped_magnitude(gap) for gap in exact])
    relative = np.where(absolute > 0, absolute / np.abs(y), 0.0)
    fits = np.ones(len(got), bool)
    extreme = np.flatnonzero(~float_suffices & ~ordinary)
    for at, a, b in zip(extreme.tolist(), exact_values(got[extreme]), exact_values(reference[extreme]), strict=True):
        gap = _ROUNDED.subtract(a, b)
        absolute[at] = _clamped_magnitude(gap)
        relative[at] = _clamped_magnitude(_ROUNDED.divide(gap, b)) if b else np.inf if gap else 0.0
        fits[at] = (not a or 0 < abs(x[at]) < np.inf) and (not b or 0 < abs(y[at]) < np.inf)
    ulp = np.maximum(float_steps(x.view("<u8"), y.view("<u8")), absolute > 0)
    return Gaps(absolute, relative, ulp, fits)


def _to_printed_digits(gaps: Array, sizes: Array) -> Array:
    """Round each gap just below the last digit that its numbers can have printed.

    In float64, 1.1 - 1.0 is slightly more than 0.1. Neither number has a digit that far down, so rounding there removes
    the error of the binary representation.
    """
    digits = SHORT_DIGITS - np.floor(np.log10(sizes))
    scale = 10.0 ** np.abs(digits)
    return np.asarray(np.where(digits >= 0, np.rint(gaps * scale) / scale, np.rint(gaps / scale) * scale))


def _clamped_magnitude(value: Decimal) -> float:
    """Return the absolute value as a float. A value that is not 0 is clamped so that it becomes neither 0 nor inf."""
    size = abs(float(value))
    return size if 0 < size <= _LARGEST or not value else min(max(size, _SMALLEST), _LARGEST)
