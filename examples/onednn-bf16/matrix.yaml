targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  onednn:
    kernels: .
    packages: [libdnnl-dev]   # Debian's own build, for each target's architecture
    libs: [dnnl]
