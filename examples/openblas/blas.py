"""Calls the shipped library directly: its header gives the prototypes, and NumPy the reference."""

import numpy as np

from xrun import Case, Const, Out, Tolerance, kernel

LONGEST_SUM = 256
"""fixed.yaml derives its tolerance from this."""


def operands(rng, *shapes):
    """Yields each case's name, its arrays, and its tolerance, which is None to use the suite's."""
    # Sums of small integers are exact in any order.
    yield "integers", [rng.integers(1, 9, shape).astype(np.float32) for shape in shapes], Tolerance()
    # With positive terms nothing cancels, so the error has a bound relative to the result.
    yield "random", [rng.random(shape, dtype=np.float32) for shape in shapes], None


@kernel(header="cblas.h", returns=np.float32)
def cblas_sdot(rng):
    for n in (1, 33, LONGEST_SUM):
        for name, (x, y), tolerance in operands(rng, n, n):
            args = {"n": n, "x": x, "incx": 1, "y": y, "incy": 1}
            yield Case(f"{name},n={n}", args=args, expect={"return": x.astype(np.float64) @ y}, tolerance=tolerance)


@kernel(header="cblas.h")
def cblas_sgemm(rng):
    for m, k, n in ((13, 13, 13), (33, LONGEST_SUM, 17)):
        for name, (a, b), tolerance in operands(rng, (m, k), (k, n)):
            args = {
                "order": Const("CblasRowMajor"),
                "trans_a": Const("CblasNoTrans"),
                "trans_b": Const("CblasNoTrans"),
                "m": m,
                "n": n,
                "k": k,
                "alpha": 1.0,
                "a": a,
                "lda": k,
                "b": b,
                "ldb": n,
                "beta": 0.0,
                "c": Out(np.float32, (m, n)),
                "ldc": n,
            }
            expect = {"c": a.astype(np.float64) @ b}
            yield Case(f"{name},m={m},k={k},n={n}", args=args, expect=expect, tolerance=tolerance)
