# The bundled kernels on four targets in two profiles. Run it with `make run`, or `xrun matrix.yaml`.
targets:
  x86_64:
  aarch64:
    cpu: neoverse-n1
    expect: {without: [sve], paths: {dot: neon}}
  aarch64-sve:
    arch: aarch64
    cpu: max,sve256=on
    expect: {sve_bits: 256, features: [bf16], paths: {dot: sve}}
  s390x:
    expect: {byte_order: big, paths: {dot: vx}}

profiles: [debug, release]

suites:
  bundled: {kernels: bundled}
