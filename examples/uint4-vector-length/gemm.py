import numpy as np

from xrun import Case, Out, Source, kernel


@kernel(sources=["gemm.c", Source("gemm_sve.c", flags="-march=armv8.2-a+sve", archs=["aarch64"])], header="gemm.h")
def gemm_u4(rng):
    # Sums of small integers are exact in float32, in any order, so there is no tolerance.
    m, k, n = 80, 32, 128
    a = rng.integers(1, 9, (m, k)).astype(np.float32)
    w = rng.integers(0, 16, (k, n), dtype=np.uint8)
    args = {"m": m, "k": k, "n": n, "a": a, "packed": w[0::2] | w[1::2] << 4, "c": Out(np.float32, (m, n))}
    yield Case(f"m={m},k={k},n={n}", args=args, expect={"c": a.astype(np.float64) @ w})
