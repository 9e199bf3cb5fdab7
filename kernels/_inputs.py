"""Sizes and inputs that several kernels share."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Shape = tuple[int, int, int]

# (m, k, n). Both k and n take values below, at and above 4, 8, 16 and 64, which are the numbers of floats in
# vectors of 128, 256, 512 and 2048 bits.
SHAPES: list[Shape] = [
    (1, 1, 1),
    (2, 3, 3),
    (3, 4, 4),
    (2, 5, 5),
    (5, 7, 7),
    (4, 8, 8),
    (3, 9, 9),
    (2, 15, 15),
    (4, 16, 16),
    (5, 17, 17),
    (1, 65, 63),
    (2, 64, 64),
    (3, 63, 65),
    (2, 259, 9),
    (299, 13, 13),
]
EXACT_SHAPES: list[Shape] = [(3, 5, 3), (4, 8, 8), (5, 17, 17), (3, 67, 65), (299, 13, 13)]


def shape_name(m: int, k: int, n: int) -> str:
    return f"m={m},k={k},n={n}"


def normal(rng: Generator, *shape: int) -> NDArray:
    return rng.standard_normal(shape, dtype=np.float32)


def small_integers(rng: Generator, *shape: int) -> NDArray:
    """Floats from -8 to 8 whose products and sums stay whole and below 2**24, so no order of summing rounds.

    No value is 0, so a kernel that drops any term gets a different result.
    """
    return (rng.integers(1, 9, shape) * rng.choice([-1, 1], shape)).astype(np.float32)


def floats(*values: float) -> NDArray:
    return np.array(values, np.float32)


def with_neighbours(x: NDArray) -> NDArray:
    """Each float32, with the one just below it and the one just above it."""
    return np.stack([np.nextafter(x, np.float32(-np.inf)), x, np.nextafter(x, np.float32(np.inf))], axis=1).ravel()
