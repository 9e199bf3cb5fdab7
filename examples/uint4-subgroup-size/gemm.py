import numpy as np

from xrun import Case, Out, shader


@shader("gemm.hlsl")
def gemm(rng):
    m, k, n = 4, 4096, 32
    # The sums are whole numbers below 2**24, so no order of adding rounds, and the comparison is exact.
    a = rng.integers(1, 9, (m, k)).astype(np.float32)
    codes = rng.integers(0, 16, (n, k), dtype=np.uint8)
    w = codes[:, 0::2] | codes[:, 1::2] << 4
    yield Case(
        f"m={m},k={k},n={n}",
        args={"a": a, "w": w, "y": Out(np.float32, (m, n)), "k": k, "n": n},
        groups=(n, m),
        expect={"y": a @ codes.T},
    )
