# Run it with `xrun matrix.yaml`. Every target is built with every profile.
strict: true                  # a warning makes the run exit 3, as a gap does

targets:
  x86_64:
  aarch64: {cpu: neoverse-n1}
  s390x:                      # big-endian

profiles: [debug, release]

suites:
