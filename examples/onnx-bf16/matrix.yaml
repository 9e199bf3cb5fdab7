targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  onnx:
    pytest: test_tensors.py
    packages: [python3-onnx]
    compare: arrays
