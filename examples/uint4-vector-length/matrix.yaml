targets:
  x86_64:
  sve128: {arch: aarch64, cpu: "max,sve128=on", expect: {sve_bits: 128}}
  sve256: {arch: aarch64, cpu: "max,sve256=on", expect: {sve_bits: 256}}

profiles: [release]

suites:
  gemm:
    kernels: .
