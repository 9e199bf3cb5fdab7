"""ONNX stores raw tensor data in little-endian order, on every machine."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

VALUES = np.array([1.0, 3.140625, -2.5, 0.15625], np.float32)  # bfloat16 holds these exactly


@pytest.mark.parametrize("raw", [False, True], ids=["listed", "raw"])
def test_bfloat16(raw):
    bits = (VALUES.view(np.uint32) >> 16).astype("<u2")
    tensor = helper.make_tensor("t", TensorProto.BFLOAT16, [4], bits.tobytes() if raw else VALUES, raw=raw)
    assert_array_equal(numpy_helper.to_array(tensor), VALUES)


def test_raw_float32():
    tensor = helper.make_tensor("t", TensorProto.FLOAT, [4], VALUES.astype("<f4").tobytes(), raw=True)
    assert_array_equal(numpy_helper.to_array(tensor), VALUES)
