targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  weights:
    build: $CC $CFLAGS compile.c -o compile $LDFLAGS
    run: ./compile ramp
    check: weights.check      # sees all of stdout
    ignore: ["^%.*"]          # only the pattern checks the listing; the result is compared as numbers
