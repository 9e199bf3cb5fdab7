targets:
  x86_64:
  aarch64-n1: {arch: aarch64, cpu: neoverse-n1, expect: {without: [bf16]}}
  aarch64-bf16: {arch: aarch64, cpu: max, expect: {features: [bf16]}}

suites:
  qmatmul:
    kernels: .
