targets:
  wave: {vulkan: lavapipe, subgroup: [4, 8, 16]}
  swiftshader: {vulkan: swiftshader}

profiles: [debug, release]

suites:
  gemm: {kernels: ., flags: -DFIXED}
