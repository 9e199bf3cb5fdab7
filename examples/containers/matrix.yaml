# The bundled kernels with two generations of compiler and emulator.
targets:
  x86_64: {backend: docker}
  s390x-gcc12: {arch: s390x, image: "debian:bookworm-slim"}   # GCC 12, QEMU 7
  s390x-gcc14: {arch: s390x, image: "debian:trixie-slim"}     # GCC 14, QEMU 10

profiles: [release]
