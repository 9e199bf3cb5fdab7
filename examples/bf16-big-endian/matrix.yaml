targets: [x86_64, aarch64, s390x]

suites:
  bf16:
    build: $CC $CFLAGS bf16.c -o bf16 $LDFLAGS
    run: ./bf16
