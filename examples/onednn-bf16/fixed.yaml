targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  onednn:
    kernels: .
    packages: [libdnnl-dev]   # Debian's own build, for each target's architecture
    libs: [dnnl]

known:
  - cell: s390x/*
    case: reorder_f32_to_bf16*
    reason: oneDNN takes the wrong half of a float on big-endian CPUs, https://github.com/uxlfoundation/oneDNN/issues/2228
