targets:
  x86_64:
  aarch64: {cpu: neoverse-n1}
  s390x:

profiles: [release]

suites:
  openblas:
    kernels: .
    packages: [libopenblas-dev]
    libs: [openblas]
