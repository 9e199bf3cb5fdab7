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
    # A term of a sum of 256 is rounded at most 256 times, and the reference once: 257 * 2^-24 is 1.532e-5.
    tolerance: {rtol: 1.54e-5}
