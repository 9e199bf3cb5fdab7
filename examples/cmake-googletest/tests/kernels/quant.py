import numpy as np

from xrun import Case, Out, kernel


# There are no sources: the function comes from the CMake target, as do the include path and the definitions.
@kernel(header="quant.h", language="c++")
def dequantise(rng):
    w = rng.integers(-128, 128, 256, dtype=np.int8)
    args = {"n": w.size, "w": w, "scale": 0.25, "y": Out(np.float32, w.size)}
    yield Case(f"n={w.size}", args=args, expect={"y": 0.25 * w})
