# The bundled kernels on hosts that `ssh` can reach. `arm-board` and `builder` stand for your own aliases or addresses.
targets:
  x86_64:                                                     # the reference, on this machine
  board: {arch: aarch64, ssh: arm-board}                      # cross-compiled here, and run there
  board-own: {arch: aarch64, ssh: arm-board, build: remote}   # with the board's own compiler and libm
  s390x: {ssh: builder, emulator: qemu-s390x-static}          # emulated on a larger machine

profiles: [release]
