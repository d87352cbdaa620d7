# yaml-language-server: $schema=../hexrig.schema.json
# A Linux board with a cDSP. Whatever is left out under ssh comes from ~/.ssh/config.
devices:
  board:
    ssh:
      host: rb5.lab
      port: 22
      user: root
      key: ~/.ssh/id_ed25519
      known_hosts: ~/.ssh/known_hosts
    hvx: v66
    workdir: /var/tmp/hexrig  # not mounted noexec
    threads: 4                # one for each HVX unit, if left out
    priority: 100             # 1 to 255; lower is more urgent
    timeout: 120              # seconds

  signed-board:
    ssh:
      host: 10.0.0.7
      user: root
      jump: gateway.lab
      password_env: BOARD_PASSWORD  # the variable's name; in a terminal hexrig can also ask
    dsp_library_path: [/usr/lib/rfsa/adsp, /opt/dsp]
    sdk: /opt/Hexagon_SDK/6.2.0.1   # link with the SDK's linker in place of lld
    sign: ./tools/sign-skel.sh      # relative to this file
    link: libraries                 # a variant that `hexrig doctor --report` found to load
    clock_scaling: true             # as an application would run; timings then vary more
