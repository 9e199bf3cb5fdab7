targets:
  wave: {vulkan: lavapipe, subgroup: [4, 8]}

profiles: [release]

suites:
  gemm: {kernels: .}
