"""Rounding-error bounds that several kernels share."""

import numpy as np
from numpy.typing import NDArray

from xrun import Tolerance

U = 2.0**-24
"""The largest relative error of rounding to the nearest normal float32."""

MIN_NORMAL = 2.0**-126
MIN_SUBNORMAL = 2.0**-149


def gamma(roundings: int, unit: float = U) -> float:
    """The largest relative error of a value that is rounded `roundings` times, by at most `unit` each time."""
    return roundings * unit / (1 - roundings * unit)


def magnitude(a: NDArray, b: NDArray) -> NDArray:
    """Returns |a| @ |b|. A sum's error grows with the size of its terms, even when they cancel."""
    return np.abs(a, dtype=np.float64) @ np.abs(b, dtype=np.float64)


def product_tolerance(a: NDArray, b: NDArray) -> Tolerance | None:
    """The error bound for a @ b in float32, summed in any order, with or without FMA, if nothing underflows."""
    k = a.shape[-1]
    if k <= 1:
        return None  # A single product is correctly rounded.
    # A term passes through one multiplication and at most k - 1 additions, and the reference is rounded once.
    return Tolerance(atol=gamma(k + 1) * magnitude(a, b))
