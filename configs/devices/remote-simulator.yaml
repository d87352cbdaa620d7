# yaml-language-server: $schema=../hexrig.schema.json
# A build server as the simulator. It needs sshd and QEMU (qemu-user), and neither Python nor hexrig.
devices:
  server:
    ssh: {host: build7}
    simulator: qemu    # counts packets
    store_limit: 4096  # MiB of pushed files that it keeps

  server-board:
    ssh: {host: build7}
    simulator: fastrpc  # the launcher and DSP library that a board would get, on a simulated board
