"""Compute shaders that are right at any subgroup width, and need no optional feature but subgroup arithmetic."""

import numpy as np
from _bounds import gamma, magnitude
from _inputs import floats, normal, shape_name, small_integers, with_neighbours

from xrun import Case, Out, Tolerance, shader

# Lengths below, at and above each subgroup width, and the workgroup's 64.
LENGTHS = [1, 3, 4, 5, 8, 9, 15, 16, 17, 32, 33, 63, 64, 65, 1027]
# Vulkan lets an operation round towards zero, which doubles the error of rounding to the nearest.
UNIT = 2.0**-23


@shader("row_sums.comp")
def shader_row_sums(rng):
    def case(name, x, tolerance=None):
        rows, n = x.shape
        args = {"x": x, "sums": Out(np.float32, rows), "n": n}
        return Case(name, args, {"sums": x.sum(axis=1, dtype=np.float64)}, tolerance, groups=rows)

    for n in LENGTHS:
        yield case(f"exact,n={n}", small_integers(rng, 3, n))
    x = normal(rng, 3, 259)
    # A term passes through at most 258 additions that round, and the reference is rounded once.
    yield case("n=259", x, Tolerance(atol=gamma(259, UNIT) * np.abs(x).sum(axis=1, dtype=np.float64)))


@shader("uint4_gemm.comp")
def shader_uint4_gemm(rng):
    def case(name, a, scales, *, is_exact):
        (m, k), n = a.shape, len(scales)
        codes = rng.integers(0, 16, (n, -(-k // 8), 8), dtype=np.uint32)
        packed = (codes << np.arange(0, 32, 4, dtype=np.uint32)).sum(axis=2, dtype=np.uint32)
        weights = (codes.reshape(n, -1)[:, :k] - 8.0).T * scales
        # A term passes through two multiplications and at most k - 1 additions, and the reference is rounded once.
        tolerance = None if is_exact else Tolerance(atol=gamma(k + 2, UNIT) * magnitude(a, weights))
        args = {"a": a, "w": packed, "scales": scales, "y": Out(np.float32, (m, n)), "k": k}
        return Case(name, args, {"y": a @ weights}, tolerance, groups=(n, m))

    for k in (1, 7, 8, 9, 63, 64, 65, 259):
        yield case(f"exact,{shape_name(2, k, 3)}", small_integers(rng, 2, k), floats(0.5, 1, 4), is_exact=True)
    yield case(shape_name(3, 256, 5), normal(rng, 3, 256), normal(rng, 5), is_exact=False)


@shader("f16_from_f32.comp")
def shader_f16_from_f32(rng):
    def case(name, x):
        with np.errstate(over="ignore"):
            expect = {"y": x.astype(np.float16)}
        return Case(name, {"x": x, "y": Out(np.float16, len(x))}, expect, groups=-(-len(x) // 128))

    halves = rng.integers(0, 0x7BFF, 200, dtype=np.uint16)
    ties = (halves.view(np.float16).astype(np.float32) + (halves + 1).view(np.float16)) / 2
    yield case("ties", with_neighbours(np.concatenate([ties, -ties])))
    yield case("limits", with_neighbours(floats(0, 2**-25, 2**-24, 1.5 * 2**-24, 2**-14, 65504, 65520, -1e30)))
    yield case("random", normal(rng, 130))


@shader("f32_from_f16.comp")
def shader_f32_from_f16(rng):
    # Vulkan lets a device flush subnormal numbers, and need not keep infinities and NaN.
    positive = np.arange(0x0400, 0x7C00, dtype=np.uint16).view(np.float16)
    x = np.concatenate([positive, -positive])
    yield Case("every normal number", {"x": x, "y": Out(np.float32, len(x))}, {"y": x}, groups=len(x) // 128)
