"""Rounds a measured value for display without moving it onto or across the bound that it is judged by."""

_LARGEST = 1.79e308
"""The largest float, rounded down. Rounded to the nearest, it would be infinite."""


def rounded(value: float, bound: float | None = None, digits: int = 3) -> float:
    """Round to `digits` significant digits, or to as many more as it takes to stay on the same side of `bound`."""
    for count in range(digits, 17):
        short = min(float(f"{value:.{count}g}"), _LARGEST)
        if bound is None or (short < bound, short > bound) == (value < bound, value > bound):
            return short
    return value


def written(value: float, digits: int = 3) -> str:
    """Write a value with `digits` significant digits, or with as many more as it takes to lose none."""
    return next(text for count in range(digits, 18) if float(text := f"{value:.{count}g}") == value)
