import numpy as np

from xrun import Case, Out, kernel


@kernel(sources=["qmatmul.c"], header="qmatmul.h")
def qmatmul(rng):
    # Bytes are exact in bfloat16, their sums are exact in float32, and the scale is a power of two. So no path rounds
    # before the last step, and there is no tolerance.
    scale = 2.0**-9
    for m, k, n in ((299, 12, 13), (299, 13, 13), (299, 16, 13)):
        a = rng.integers(-128, 128, (m, k)).astype(np.float32)
        b = rng.integers(-128, 128, (k, n), dtype=np.int8)
        c = np.clip(np.rint(scale * (a.astype(np.float64) @ b)), -128, 127).astype(np.int8)
        args = {"m": m, "k": k, "n": n, "a": a, "b": b, "scale": scale, "c": Out(np.int8, (m, n))}
        yield Case(f"m={m},k={k},n={n}", args=args, expect={"c": c})
