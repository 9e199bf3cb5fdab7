"""onnxruntime's MatMul with its bfloat16 fast-math option, which takes effect on aarch64 CPUs that have BF16."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_array_equal


def matmul(a, b):
    def matrix(name):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)

    node = onnx.helper.make_node("MatMul", ["A", "B"], ["Y"])
    graph = onnx.helper.make_graph([node], "g", [matrix("A")], [matrix("Y")], [onnx.numpy_helper.from_array(b, "B")])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("mlas.enable_gemm_fastmath_arm64_bfloat16", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"A": a})[0]


def test_bf16_is_used_where_the_cpu_has_it():
    """onnxruntime ignores an option that it does not know, so only the rounding shows which kernel has run."""
    y = matmul(np.full((16, 16), 1.001, np.float32), np.eye(16, dtype=np.float32))
    cpu_has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text().split()
    assert y[0, 0] == (1 if cpu_has_bf16 else np.float32(1.001))


def test_what_lies_behind_a_does_not_matter():
    """Small whole numbers are exact in bfloat16, so every kernel must give exactly the same product."""
    rng = np.random.default_rng(0)
    memory = np.full(299 * 13 + 64, np.nan, np.float32)
    a = memory[: 299 * 13].reshape(299, 13)
    a[:] = rng.integers(-4, 5, a.shape)
    b = rng.integers(-4, 5, (13, 13)).astype(np.float32)
    assert_array_equal(matmul(a, b), a.astype(np.int64) @ b.astype(np.int64))
