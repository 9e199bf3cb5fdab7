"""Sum, softmax and layer norm, checked against float64."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from _bounds import MIN_SUBNORMAL, U, gamma
from _inputs import floats, normal, small_integers
from numpy.random import Generator
from numpy.typing import NDArray

from xrun import Case, Out, Tolerance, kernel

reduce = partial(kernel, sources=["reduce.c"], header="reduce.h")

LEAF = 8
ROWS = ((3, 2), (2, 7), (2, 8), (3, 9), (4, 65), (2, 1000), (299, 13))


def additions(n: int) -> int:
    """The most additions that any of n terms passes through: those within a leaf, and one for each halving."""
    return min(n, LEAF) - 1 + ((n - 1) // LEAF).bit_length()


@reduce(returns=np.float32)
def sum(rng: Generator) -> Iterator[Case]:
    def case(name: str, x: NDArray, tolerance: Tolerance | None = None) -> Case:
        return Case(name, args={"n": x.size, "x": x}, expect={"return": x.sum(dtype=np.float64)}, tolerance=tolerance)

    for n in (0, 1, 2):  # These sums round at most once, so they need no tolerance.
        yield case(f"n={n}", normal(rng, n))
    for n in (7, 8, 9, 17, 299, 4099):
        x = normal(rng, n) + 1
        # The additions round, and so does the reference.
        yield case(f"n={n}", x, Tolerance(atol=gamma(additions(n) + 1) * np.abs(x).sum(dtype=np.float64)))
    # Whole multiples of one power of two add exactly.
    yield case("integers", small_integers(rng, 4099))
    yield case("subnormals", np.abs(small_integers(rng, 67)) * np.float32(MIN_SUBNORMAL))
    yield case("infinity", floats(1, np.inf, -2))


@reduce()
def softmax(rng: Generator) -> Iterator[Case]:
    def case(name: str, x: NDArray) -> Case:
        m, n = x.shape
        shifted = x.astype(np.float64) - x.max(axis=1, keepdims=True)
        y = np.exp(shifted)
        y /= y.sum(axis=1, keepdims=True)
        # exp turns the subtraction's absolute error into a relative one, and adds 1 ULP of its own.
        term = np.expm1(U * np.abs(np.where(y > 0, shifted, 0))) + 2 * U
        # The sum inherits the weighted mean of those errors. Its additions, the division and the reference each round.
        relative = term + (y * term).sum(axis=1, keepdims=True) + gamma(additions(n) + 2)
        # Among subnormals, exp is off by up to one step, and the division and the reference by half a step each.
        atol = y * relative / (1 - relative) + 2 * MIN_SUBNORMAL * (y > 0)
        args = {"m": m, "n": n, "x": x, "y": Out(np.float32, (m, n))}
        return Case(name, args=args, expect={"y": y}, tolerance=Tolerance(atol=atol))

    for m, n in ROWS:
        yield case(f"m={m},n={n}", 3 * normal(rng, m, n))
    yield case("large", normal(rng, 2, 33) + floats(1e4, -1e4)[:, None])
    yield case("underflow", np.linspace(-110, 0, 65, dtype=np.float32)[None])
    yield case("masked", np.where(np.tri(9, dtype=bool), normal(rng, 9, 9), np.float32(-np.inf)))


@reduce()
def layer_norm(rng: Generator) -> Iterator[Case]:
    epsilon = float(np.float32(1e-5))

    def case(name: str, x: NDArray, exact: bool = False) -> Case:
        m, n = x.shape
        gain, bias = normal(rng, n), normal(rng, n)
        wide = x.astype(np.float64)
        centred = wide - wide.mean(axis=1, keepdims=True)
        variance = wide.var(axis=1, keepdims=True) + epsilon
        slope = gain / np.sqrt(variance)
        y = centred * slope + bias
        # An error in the mean shifts a whole row, and adds its square to the variance.
        drift = gamma(additions(n) + 1) * np.abs(wide).mean(axis=1, keepdims=True)
        # The variance has the rounding errors of the subtraction (twice), the square, the additions, the division and
        # adding epsilon. The square root halves them. Then the root, subtraction, division and gain each round once.
        relative = (drift**2 / variance + gamma(additions(n) + 5)) / 2 + gamma(4)
        # The last two roundings are those of adding the bias and of the reference.
        atol = np.abs(slope) * (drift + (np.abs(centred) + drift) * relative / (1 - relative)) + gamma(2) * np.abs(y)
        args = {"m": m, "n": n, "x": x, "gain": gain, "bias": bias, "epsilon": epsilon, "y": Out(np.float32, (m, n))}
        return Case(name, args=args, expect={"y": y}, tolerance=None if exact else Tolerance(atol=atol))

    for m, n in ROWS:
        yield case(f"m={m},n={n}", normal(rng, m, n))
    yield case("large_mean", normal(rng, 3, 65) + 1000)
    yield case("small_variance", normal(rng, 3, 65) / 1000)
    yield case("constant", np.full((2, 17), 3, np.float32), exact=True)  # The mean is exact, so y is the bias.
