targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  onnx:
    pytest: test_tensors.py
    packages: [python3-onnx]
    compare: arrays

known:
  - reason: onnx 1.12 swaps the bytes of raw bfloat16 data as if it were float32
    cell: s390x
    case: "test_tensors.py::test_bfloat16[raw]"
    status: failed
