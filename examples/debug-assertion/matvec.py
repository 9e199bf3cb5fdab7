import numpy as np

from xrun import Case, Out, kernel


def cases(rng, operand, result):
    # Sums of so few products of bytes are exact in float32, in any order, so there is no tolerance.
    for m, k in ((4, 16), (7, 13)):
        a, x = rng.integers(-128, 128, (m, k)), rng.integers(-128, 128, k)
        args = {"m": m, "k": k, "a": a.astype(operand), "x": x.astype(operand), "y": Out(result, m)}
        yield Case(f"m={m},k={k}", args=args, expect={"y": (a @ x).astype(result)})


@kernel(sources=["matvec.c"], header="matvec.h")
def matvec_f32(rng):
    yield from cases(rng, np.float32, np.float32)


@kernel(sources=["matvec.c"], header="matvec.h")
def matvec_s8(rng):
    yield from cases(rng, np.int8, np.int32)
