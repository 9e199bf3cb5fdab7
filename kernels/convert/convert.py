"""Conversions, checked against those of NumPy and ml_dtypes. Each has one right answer, so none has a tolerance."""

from collections.abc import Iterator

import numpy as np
from _inputs import floats, normal, with_neighbours
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from xrun import Case, Out, Sweep, kernel

convert = kernel(sources=["bf16.c", "minifloat.c"], header="convert.h", include_dirs=["../common"])

LENGTHS = (1, 7, 33)
# Quiet and signalling NaNs. Naive truncation turns the first into infinity, and naive rounding of the last carries
# into the sign bit.
NANS = np.array([0x7F800001, 0x7F80FFFF, 0x7FA00000, 0x7FBFFFFF, 0x7FC00000, 0x7FFFFFFF], np.uint32)


def cast(x: NDArray, dtype: DTypeLike) -> NDArray:
    with np.errstate(all="ignore"):  # Overflow and signalling NaNs are intended here.
        return x.astype(dtype)


def every_pattern(dtype: DTypeLike) -> NDArray:
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def both_signs(x: NDArray) -> NDArray:
    bits = x.view(np.uint32)
    return np.concatenate([bits, bits | np.uint32(1 << 31)]).view(np.float32)


def conversion(name: str, x: NDArray, dtype: DTypeLike) -> Case:
    return Case(name, args={"n": x.size, "x": x, "y": Out(dtype, x.size)}, expect={"y": cast(x, dtype)})


def widening(rng: Generator, dtype: DTypeLike) -> Iterator[Case]:
    yield conversion("every_pattern", every_pattern(dtype), np.float32)
    for n in LENGTHS:
        yield conversion(f"n={n}", cast(8 * normal(rng, n), dtype), np.float32)


def narrowing(rng: Generator, dtype: DTypeLike) -> Iterator[Case]:
    values = cast(every_pattern(dtype), np.float32)
    values = values[np.isfinite(values)]
    yield conversion("representable", values, dtype)

    ladder = values[~np.signbit(values)]
    half_steps = np.diff(ladder) / 2
    ties = ladder[:-1] + half_steps
    subnormal = ladder[:-1] < float(finfo(dtype).smallest_normal)
    normal_ties = rng.permutation(ties[~subnormal])[:1024]
    underflow = floats(0, 2.0**-149, 2.0**-127, 2.0**-126, ladder[1] / 4)
    overflow = with_neighbours(floats(ladder[-1], ladder[-1] + half_steps[-1]))
    edges = {
        "ties": with_neighbours(normal_ties),
        "subnormals": np.concatenate([underflow, with_neighbours(ties[subnormal])]),
        "overflow": np.concatenate([overflow, floats(np.finfo(np.float32).max, np.inf)]),
        "nan": np.concatenate([floats(1), NANS.view(np.float32)]),
    }
    for name, x in edges.items():
        yield conversion(name, both_signs(x), dtype)
    for n in LENGTHS:
        yield conversion(f"n={n}", 8 * normal(rng, n), dtype)


def every_float(dtype: DTypeLike) -> Sweep:
    return Sweep("all", over="x", args={"n": 65536, "x": np.zeros(65536, np.float32), "y": Out(dtype, 65536)})


@convert
def bf16_from_f32(rng: Generator) -> Iterator[Case | Sweep]:
    yield from narrowing(rng, bfloat16)
    yield every_float(bfloat16)


@convert
def bf16_to_f32(rng: Generator) -> Iterator[Case]:
    yield from widening(rng, bfloat16)


@convert
def f16_from_f32(rng: Generator) -> Iterator[Case | Sweep]:
    yield from narrowing(rng, np.float16)
    yield every_float(np.float16)


@convert
def f16_to_f32(rng: Generator) -> Iterator[Case]:
    yield from widening(rng, np.float16)


@convert
def e4m3fn_from_f32(rng: Generator) -> Iterator[Case]:
    yield from narrowing(rng, float8_e4m3fn)


@convert
def e4m3fn_to_f32(rng: Generator) -> Iterator[Case]:
    yield from widening(rng, float8_e4m3fn)


@convert
def e5m2_from_f32(rng: Generator) -> Iterator[Case]:
    yield from narrowing(rng, float8_e5m2)


@convert
def e5m2_to_f32(rng: Generator) -> Iterator[Case]:
    yield from widening(rng, float8_e5m2)


@convert
def bf16_add_f32(rng: Generator) -> Iterator[Case]:
    inputs = {f"n={n}": (normal(rng, n), normal(rng, n)) for n in (*LENGTHS, 1024)}
    inputs["ties"] = floats(1, 1, -1, -1), 2.0**-24 * floats(1, 3, -1, -3)
    inputs["subnormals"] = 2.0**-126 * normal(rng, 64), 2.0**-128 * normal(rng, 64)
    inputs["special"] = floats(0, -0.0, 1, np.inf, np.inf, np.nan, 3e38), floats(-0.0, -0.0, -1, 1, -np.inf, 1, 3e38)
    for name, (wide, b) in inputs.items():
        a = cast(wide, bfloat16)
        # A sum that passes through 50 bits or more, in float64 or on the x87, still rounds to the right float32.
        with np.errstate(invalid="ignore"):
            y = cast(a, np.float64) + b
        yield Case(name, args={"n": a.size, "a": a, "b": b, "y": Out(np.float32, a.size)}, expect={"y": y})
