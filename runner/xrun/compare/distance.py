"""How far apart the elements of two pieces of an array are."""

from dataclasses import dataclass

import numpy as np

from xrun.compare.types import Array, ElementType


@dataclass(slots=True)
class Distances:
    """The distances between pairs of elements.

    A pair that holds a NaN or an infinity has distance 0 here. `finite` marks the other pairs, and `special` marks the
    non-finite pairs that mismatch. Both may be None if every pair is finite.
    """

    got: Array
    """The output's values, as float64."""
    reference: Array
    absolute: Array
    magnitude: Array
    """The absolute value of each reference element."""
    ulp: Array
    special: Array | None = None
    finite: Array | None = None


def measure(kind: ElementType, got: Array, reference: Array, *, nan_bits: bool) -> Distances:
    g, r = kind.values(got).astype(np.float64, copy=False), kind.values(reference).astype(np.float64, copy=False)
    if kind.is_integer:
        steps = _absolute_difference(kind.values(got), kind.values(reference))
        return Distances(g, r, steps.astype(np.float64), np.abs(r), steps)
    special = finite = None
    absolute = g - r
    np.abs(absolute, out=absolute)
    if not absolute.max() < np.inf:
        finite = np.isfinite(g) & np.isfinite(r)
        alike = got == reference if nan_bits else (got == reference) | (np.isnan(g) & np.isnan(r))
        special = ~finite & ~alike
        g, r, got, reference = (np.where(finite, each, each.dtype.type(0)) for each in (g, r, got, reference))
        absolute = np.abs(g - r)
    steps = float_steps(got, reference)
    if kind.family != "complex":
        return Distances(g, r, absolute, np.abs(r), steps, special, finite)
    return Distances(
        g,
        r,
        np.hypot(absolute[::2], absolute[1::2]),
        np.minimum(np.hypot(r[::2], r[1::2]), np.finfo(np.float64).max),
        np.maximum(steps[::2], steps[1::2]),
        None if special is None else special[::2] | special[1::2],
        None if finite is None else finite[::2] & finite[1::2],
    )


def _absolute_difference(a: Array, b: Array) -> Array:
    """Return |a - b| as unsigned integers. A signed subtraction may wrap around, but its bits are still right."""
    gap: Array = (np.maximum(a, b) - np.minimum(a, b)).view(f"<u{a.itemsize}")
    return gap


def float_steps(got: Array, reference: Array) -> Array:
    """Return the distance in ULP between floats that are given as bits. +0 and -0 count as the same value."""
    signed, sign = f"<i{got.itemsize}", 8 * got.itemsize - 1
    a, b = got.view(signed), reference.view(signed)
    # Floats of the same sign are ordered like their bits, so a plain subtraction gives the distance.
    if (a ^ b).min() >= 0:
        gap = a - b
        same_sign: Array = np.abs(gap, out=gap).view(got.dtype)
        return same_sign
    size = np.iinfo(a.dtype).max
    return _absolute_difference(((a & size) ^ (a >> sign)) - (a >> sign), ((b & size) ^ (b >> sign)) - (b >> sign))
