targets: [x86_64, aarch64, s390x]
profiles: [release]

suites:
  weights:
    build: $CC $CFLAGS compile.c -o compile $LDFLAGS
    run: ./compile ones
    check: weights.check      # sees all of stdout
    ignore: ["^%.*"]          # the program's listing is left to the pattern; its result is compared
