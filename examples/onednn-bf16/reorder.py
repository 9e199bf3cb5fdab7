import numpy as np
from ml_dtypes import bfloat16

from xrun import Case, Out, kernel


@kernel(sources=["reorder.c"], header="reorder.h", returns=np.int32)
def reorder_f32_to_bf16(rng):
    inputs = {"exact": np.float32([1.0, 3.140625, -2.5]), "random": rng.standard_normal(1000, dtype=np.float32)}
    for name, x in inputs.items():
        args = {"n": x.size, "x": x, "y": Out(bfloat16, x.size)}
        yield Case(name, args=args, expect={"y": x.astype(bfloat16), "return": 0})
