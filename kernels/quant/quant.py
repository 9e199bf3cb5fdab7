"""Quantised arithmetic. Integer results have one right answer, so only `gemm_u4` has a tolerance."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from _bounds import gamma, magnitude
from _inputs import EXACT_SHAPES, SHAPES, floats, normal, shape_name, small_integers, with_neighbours
from numpy.random import Generator
from numpy.typing import NDArray

from xrun import Case, Out, Source, Tolerance, kernel

quant = partial(
    kernel,
    sources=[
        "quant.c",
        Source("quant_avx2.c", flags="-mavx2 -mfma", archs=["x86_64"]),
        Source("quant_neon.c", archs=["aarch64"]),
        Source("quant_sve.c", flags="-march=armv8.2-a+sve", archs=["aarch64"]),
    ],
    header="quant.h",
    include_dirs=["../common"],
)


@quant()
def quantise_u8(rng: Generator) -> Iterator[Case]:
    def case(name: str, x: NDArray, scale: float, zero: int) -> Case:
        divisor = np.float32(scale)
        # The quotient is a float32 by definition, and IEEE 754 determines its bits.
        steps = np.where(np.isnan(x), 0, np.rint(x / divisor))
        args = {"n": x.size, "x": x, "scale": float(divisor), "zero": zero, "y": Out(np.uint8, x.size)}
        return Case(name, args=args, expect={"y": np.clip(steps + zero, 0, 255).astype(np.uint8)})

    for n in (1, 7, 33, 1024):
        yield case(f"n={n}", normal(rng, n), 0.02, 128)
    halves = np.arange(-130, 131, dtype=np.float32) + 0.5
    # With an odd zero point, rounding before adding it differs from rounding after.
    yield case("ties", with_neighbours(halves / 4), 0.25, 127)
    yield case("near_ties", with_neighbours(halves * np.float32(0.1)), 0.1, 128)
    yield case("saturation", floats(-1e30, -(2.0**31), -4, -3, 252, 253, 2.0**31, 2.0**32, 1e30), 1, 3)
    yield case("special", floats(np.nan, np.inf, -np.inf, -0.0, 2.0**-149), 0.5, 100)


@quant()
def requantise_u8(rng: Generator) -> Iterator[Case]:
    def case(name: str, values: NDArray, multiplier: int, shift: int, zero: int) -> Case:
        x = values.astype(np.int32)
        product = x.astype(np.int64) * multiplier
        whole, rest = np.divmod(np.abs(product), 2**shift)
        steps = np.sign(product) * (whole + (2 * rest >= 2**shift))
        args = {"n": x.size, "x": x, "multiplier": multiplier, "shift": shift, "zero": zero, "y": Out(np.uint8, x.size)}
        return Case(name, args=args, expect={"y": np.clip(steps + zero, 0, 255).astype(np.uint8)})

    for n in (1, 7, 33, 1024):
        yield case(f"n={n}", rng.integers(-(2**16), 2**16, n), int(rng.integers(2**30, 2**31)), 40, 128)
    yield case("ties", np.arange(-520, 521), 2**30, 32, 127)
    extremes = np.array([-(2**31), -(2**31) + 1, -(2**30), -1, 0, 1, 2**30, 2**31 - 1])
    for shift in (1, 56, 62):
        yield case(f"extremes,shift={shift}", extremes, 2**31 - 1, shift, 128)


@quant(path="quant_path")
def matmul_u8s8(rng: Generator) -> Iterator[Case]:
    def case(name: str, a: NDArray, zero: int, b: NDArray) -> Case:
        (m, k), n = a.shape, len(b)
        codes = {"a": a.astype(np.uint8), "zero": zero, "b": b.astype(np.int8)}
        args = {"m": m, "k": k, "n": n, **codes, "c": Out(np.int32, (m, n))}
        return Case(name, args=args, expect={"c": ((a - zero) @ b.T).astype(np.int32)})

    # A vector holds four times as many bytes as floats, so these cases need more values of k.
    for m, k, n in (*SHAPES, (2, 31, 3), (2, 32, 3), (2, 33, 3)):
        a, b = rng.integers(0, 256, (m, k)), rng.integers(-128, 128, (n, k))
        yield case(shape_name(m, k, n), a, int(rng.integers(0, 256)), b)
    # Two neighbouring products overflow 16 bits, and the longest sums nearly fill 32.
    for k, zero in ((67, 0), (67, 255), (65536, 0)):
        a, b = np.full((1, k), 255 - zero), np.repeat([[127], [-128]], k, axis=1)
        yield case(f"extremes,k={k},zero={zero}", a, zero, b)


def pack_u4(rng: Generator, codes: NDArray) -> NDArray:
    """Packs eight rows into each word, the first in the lowest bits. Spare bits are random, as they must not matter."""
    k, n = codes.shape
    padded = np.concatenate([codes, rng.integers(0, 16, (-k % 8, n))])
    return (16 ** np.arange(8) @ padded.reshape(-1, 8, n)).astype(np.uint32)


@quant(path="quant_path")
def gemm_u4(rng: Generator) -> Iterator[Case]:
    def case(name: str, a: NDArray, scales: NDArray, exact: bool) -> Case:
        (m, k), n = a.shape, scales.size
        codes, zero = rng.integers(0, 16, (k, n)), int(rng.integers(0, 16))
        weights = (codes - zero) * scales.astype(np.float64)
        packed = {"words": pack_u4(rng, codes), "zero": zero, "scales": scales}
        # A term is rounded by one multiplication, up to k - 1 additions and the scaling. The reference is rounded once.
        tolerance = None if exact else Tolerance(atol=gamma(k + 2) * magnitude(a, weights))
        args = {"m": m, "k": k, "n": n, "a": a, **packed, "c": Out(np.float32, (m, n))}
        return Case(name, args=args, expect={"c": a @ weights + 0.0}, tolerance=tolerance)

    for m, k, n in SHAPES:
        yield case(shape_name(m, k, n), normal(rng, m, k), rng.uniform(0.01, 0.1, n).astype(np.float32), exact=False)
    for m, k, n in EXACT_SHAPES:
        scales = (2.0 ** rng.integers(-4, 4, n)).astype(np.float32)
        yield case(f"integers,{shape_name(m, k, n)}", small_integers(rng, m, k), scales, exact=True)
