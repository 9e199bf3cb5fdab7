targets: [x86_64, aarch64, s390x]
profiles: [debug, release]

suites:
  matvec:
    kernels: .
