"""Whether a scalar that a case passes fits the type that the code declares."""

import math

_FLOAT_RANGES = {2: (2.0**-25, 65520.0), 4: (2.0**-150, 2.0**128 - 2.0**103)}
"""For each size of float in bytes, the magnitudes at which a value rounds to zero and to infinity."""


def number_fits(value: int | float, family: str, size: int) -> bool:
    """`family` is signed, unsigned or float, and `size` is in bytes."""
    if family == "float":
        low, high = _FLOAT_RANGES.get(size, (0, math.inf))
        return not value or not math.isfinite(value) or low < abs(value) < high
    start = -(2 ** (8 * size - 1)) if family == "signed" else 0
    return math.isfinite(value) and value == int(value) and start <= value < start + 256**size
