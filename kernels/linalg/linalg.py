"""Dot and matrix products, checked against float64. Cases of small integers never round, and have no tolerance."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from _bounds import MIN_NORMAL, U, gamma, magnitude, product_tolerance
from _inputs import EXACT_SHAPES, SHAPES, normal, shape_name, small_integers
from ml_dtypes import bfloat16
from numpy.random import Generator
from numpy.typing import NDArray

from xrun import Case, Out, Source, Tolerance, kernel

linalg = partial(
    kernel,
    sources=[
        "linalg.c",
        Source("linalg_avx2.c", flags="-mavx2 -mfma", archs=["x86_64"]),
        Source("linalg_neon.c", archs=["aarch64"]),
        Source("linalg_sve.c", flags="-march=armv8.2-a+sve", archs=["aarch64"]),
        Source("linalg_bfmmla.c", flags="-march=armv8.2-a+bf16", archs=["aarch64"]),
        Source("linalg_rvv.c", flags="-march=rv64gcv", archs=["riscv64"]),
        Source("linalg_vx.c", flags="-march=z14 -mzvector", archs=["s390x"]),
    ],
    header="linalg.h",
    include_dirs=["../common"],
)

PANEL = 16


def product(a: NDArray, b: NDArray) -> NDArray:
    # Sums start from +0, so none ends as -0, whatever NumPy's BLAS does.
    return a.astype(np.float64) @ b.astype(np.float64) + 0.0


def operands(rng: Generator) -> Iterator[tuple[str, NDArray, NDArray, bool]]:
    """Yields each case's name, a, b, and whether their product is exact."""
    for m, k, n in SHAPES:
        yield shape_name(m, k, n), normal(rng, m, k), normal(rng, k, n), False
    for m, k, n in EXACT_SHAPES:
        yield f"integers,{shape_name(m, k, n)}", small_integers(rng, m, k), small_integers(rng, k, n), True


def matmul_args(a: NDArray, b: NDArray) -> dict[str, object]:
    (m, k), n = a.shape, b.shape[1]
    return {"m": m, "k": k, "n": n, "a": a, "b": b, "c": Out(np.float32, (m, n))}


def panels(b: NDArray) -> NDArray:
    k, n = b.shape
    padded = np.zeros((k, n + -n % PANEL), np.float32)
    padded[:, :n] = b
    return np.ascontiguousarray(padded.reshape(k, -1, PANEL).swapaxes(0, 1))


@linalg(returns=np.float32, path="linalg_path")
def dot(rng: Generator) -> Iterator[Case]:
    def case(name: str, x: NDArray, y: NDArray, tolerance: Tolerance | None = None) -> Case:
        return Case(name, args={"n": x.size, "x": x, "y": y}, expect={"return": product(x, y)}, tolerance=tolerance)

    for n in (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 299, 1024):
        # x and y are correlated, so that with any seed the result is much larger than its error bound.
        x = normal(rng, n)
        y = x + normal(rng, n) / 2
        yield case(f"n={n}", x, y, product_tolerance(x, y))
    for n in (3, 8, 17, 65, 4099):
        yield case(f"integers,n={n}", small_integers(rng, n), small_integers(rng, n))
    # Whole multiples of 2**-140 are exact too, unless subnormals are flushed.
    x, y = (2.0**-70 * np.abs(small_integers(rng, 67)) for _ in range(2))
    yield case("subnormals", x, y)


@linalg(path="linalg_path")
def matmul_f32(rng: Generator) -> Iterator[Case]:
    for name, a, b, exact in operands(rng):
        tolerance = None if exact else product_tolerance(a, b)
        yield Case(name, args=matmul_args(a, b), expect={"c": product(a, b)}, tolerance=tolerance)


@linalg()
def pack_weights_f32(rng: Generator) -> Iterator[Case]:
    for k, n in ((1, 1), (13, 13), (3, 16), (5, 17), (4, 65)):
        b = normal(rng, k, n)
        packed = panels(b)
        args = {"k": k, "n": n, "b": b, "packed": Out(np.float32, packed.shape)}
        yield Case(f"k={k},n={n}", args=args, expect={"packed": packed})


@linalg(path="linalg_path")
def matmul_f32_prepacked(rng: Generator) -> Iterator[Case]:
    for name, a, b, exact in operands(rng):
        tolerance = None if exact else product_tolerance(a, b)
        yield Case(name, args=matmul_args(a, b) | {"b": panels(b)}, expect={"c": product(a, b)}, tolerance=tolerance)


def bf16_tolerance(a: NDArray, b: NDArray) -> Tolerance | None:
    """The error bound for operands already rounded to bfloat16. It allows for BFMMLA, the least accurate path."""
    k = a.shape[1]
    if k == 1:
        return None  # A product of two 8-bit significands fits a float32.
    # Only the k - 1 additions and the reference round. Rounding to odd can be off by a whole ULP, which is 2U.
    rounding = gamma(k, 2 * U) * magnitude(a, b)
    # A flushed operand loses its terms; each flushed product or sum loses less than the smallest normal number.
    flushed_operands = magnitude(a * (np.abs(a) < MIN_NORMAL), b) + magnitude(a, b * (np.abs(b) < MIN_NORMAL))
    return Tolerance(atol=rounding + flushed_operands + 2 * k * MIN_NORMAL)


@linalg(returns=np.int32, path="linalg_path")
def matmul_bf16(rng: Generator) -> Iterator[Case]:
    def case(name: str, a: NDArray, b: NDArray, exact: bool) -> Case:
        # The reference rounds its operands too. A bound wide enough for that rounding would also pass truncation.
        a16, b16 = (x.astype(bfloat16).astype(np.float32) for x in (a, b))
        tolerance = None if exact else bf16_tolerance(a16, b16)
        expect = {"c": product(a16, b16), "return": 0}
        return Case(name, args=matmul_args(a, b), expect=expect, tolerance=tolerance and {"c": tolerance})

    for name, a, b, exact in operands(rng):
        yield case(name, a, b, exact)
    # Above 256, each odd integer lies halfway between two bfloat16 values.
    ties = (257 + 2 * rng.integers(0, 127, (5, 9))).astype(np.float32)
    yield case("ties", ties, small_integers(rng, 9, 9), exact=True)
    # The sums are near 2**-114, and every other term has a subnormal operand or product.
    a = np.abs(small_integers(rng, 5, 8)) * np.tile(np.float32([2.0**-120, 2.0**-130]), 4)
    yield case("underflow", a, np.abs(normal(rng, 8, 9)) + 1, exact=False)
