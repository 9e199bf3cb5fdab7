targets: [x86_64, aarch64, s390x]
profiles: [debug]

suites:
  tests:                      # each GoogleTest test is a case
    cmake: .
    packages: [libgtest-dev]
  api:                        # kernels that call the project's library
    kernels: tests/kernels
    cmake: .
    link: [quant]
    options: [-DBUILD_TESTING=OFF]
