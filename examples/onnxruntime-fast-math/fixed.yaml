targets:
  x86_64:
  aarch64: {cpu: neoverse-n1, expect: {without: [bf16]}}
  aarch64-bf16: {arch: aarch64, cpu: max, expect: {features: [bf16]}}
profiles: [release]           # nothing is built, so one is enough

suites:
  onnxruntime:
    pytest: test_matmul.py
    wheels: [onnxruntime==1.32.0, onnx]
    compare: arrays
