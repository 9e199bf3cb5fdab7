"""Prints what XLA's CPU compiler makes of a product with constant weights, for xla.check."""

import os

import jax
import numpy as np
from numpy.testing import assert_array_equal


def test_constant_weights():
    weights = {"ones": np.ones(16), "ramp": np.arange(16)}[os.environ["WEIGHTS"]].astype(np.float32).reshape(4, 4)
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    compiled = jax.jit(lambda x: x @ weights).lower(x).compile()
    print(compiled.as_text())
    assert_array_equal(compiled(x), x @ weights)
