from collections.abc import Iterator

import numpy as np

from xrun import Case, Out, kernel

CASES, SIZE = 1, 1  # the benchmark replaces these values in its copy of the file


@kernel(sources=["scale.c"], header="scale.h")
def scale(rng: np.random.Generator) -> Iterator[Case]:
    for number in range(CASES):
        x = rng.standard_normal(SIZE, dtype=np.float32)
        yield Case(str(number), args={"n": SIZE, "a": 2.5, "x": x, "y": Out(np.float32, SIZE)})
