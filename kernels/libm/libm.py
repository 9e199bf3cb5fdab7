"""The target's own libm, checked against float64.

C promises no accuracy for these functions, so the tolerances are the errors that glibc lists for them in its
libm-test-ulps files. C does specify their results at zeros, infinities and NaN, so those cases have no tolerance.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from _inputs import floats, with_neighbours
from numpy.random import Generator
from numpy.typing import NDArray

from xrun import Case, Out, Tolerance, kernel

libm = kernel(sources=["libm.c"], header="libm.h")

COUNT = 512
SPECIAL = floats(0, -0.0, np.inf, -np.inf, np.nan)


def cases(function: Callable[[NDArray], NDArray], tolerance: Tolerance | None, **inputs: NDArray) -> Iterator[Case]:
    for name, values in (inputs | {"special": SPECIAL}).items():
        x = values.astype(np.float32)
        with np.errstate(all="ignore"):
            y = function(x.astype(np.float64))
        args = {"n": x.size, "x": x, "y": Out(np.float32, x.size)}
        yield Case(name, args=args, expect={"y": y}, tolerance=None if name == "special" else tolerance)


def binades(rng: Generator, lowest: int, highest: int) -> NDArray:
    """Positive values, spread evenly over the exponents."""
    return 2.0 ** rng.uniform(lowest, highest, COUNT)


@libm
def exp_f32(rng: Generator) -> Iterator[Case]:
    # glibc computes an approximation in double and rounds it once, so the result is off by at most one float.
    typical, wide, underflow = (rng.uniform(*ends, COUNT) for ends in ((-5, 5), (-87, 88), (-104, -87)))
    yield from cases(np.exp, Tolerance(ulp=1), typical=typical, wide=wide, underflow=underflow)


@libm
def log_f32(rng: Generator) -> Iterator[Case]:
    # The bound is the same as for exp. Near 1 the result is tiny, and must still be accurate.
    yield from cases(np.log, Tolerance(ulp=1), near_one=rng.uniform(0.99, 1.01, COUNT), wide=binades(rng, -149, 127))


@libm
def sin_f32(rng: Generator) -> Iterator[Case]:
    # The bound is the same as for exp. Large arguments and multiples of pi test the range reduction.
    roots = with_neighbours(np.float32(np.pi * np.arange(1, 65)))
    typical = rng.uniform(-7, 7, COUNT)
    yield from cases(np.sin, Tolerance(ulp=1), typical=typical, wide=binades(rng, -30, 127), roots=roots)


@libm
def tanh_f32(rng: Generator) -> Iterator[Case]:
    # glibc computes this in float from expm1f. An addition and a division follow, and each adds to the error.
    yield from cases(np.tanh, Tolerance(ulp=2), typical=rng.uniform(-4, 4, COUNT), wide=binades(rng, -60, 6))


@libm
def erf_f32(rng: Generator) -> Iterator[Case]:
    # glibc adds a small correction to a leading term, so most of the error is the rounding of that addition.
    erf = np.vectorize(math.erf)
    yield from cases(erf, Tolerance(ulp=1), typical=rng.uniform(-4, 4, COUNT), wide=binades(rng, -60, 6))


@libm
def sqrt_f32(rng: Generator) -> Iterator[Case]:
    # IEEE 754 requires the correctly rounded root, and computing it in float64 first does not change it.
    squares = with_neighbours(np.arange(1, 129, dtype=np.float32) ** 2)
    yield from cases(np.sqrt, None, squares=squares, wide=binades(rng, -149, 127))
