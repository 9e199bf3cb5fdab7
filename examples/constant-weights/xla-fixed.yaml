targets: [x86_64, aarch64]
profiles: [release]

suites:
  xla:
    pytest: test_xla.py
    wheels: [jax==0.10.2, jaxlib==0.10.2]
    env: {WEIGHTS: ramp}
    check: xla.check          # sees what the test prints
    compare: arrays
