# Every setting of the first release. Users have such files, so this one is never edited.
devices:
  phone: &phone
    adb: {serial: 0123456, server: "lab:5037", program: tools/adb}
    hvx: v68
    workdir: /data/local/tmp/mine
    store_limit: 256
    power: nominal
    clock_scaling: yes
    threads: 2
    priority: 100
    timeout: 90.5
    sdk: sdk
    linker: [hexagon-link, -v]
    sign: ./sign.sh "my key"
    dsp_library_path: /vendor/dsp;/odm/dsp
    pool: phones
  tablet:
    <<: *phone
    adb: {address: "tablet.lab:5555"}
    power: {mips: 1000, bandwidth: 12000, latency: 10}
  board:
    ssh:
      host: rb5.lab
      port: 2222
      user: root
      key: keys/board
      known_hosts: keys/hosts
      jump: me@gate.lab:22
      password_env: BOARD_PASSWORD
    simulator: fastrpc
  server: {ssh: {host: build7}, simulator: hexagon-sim, sdk: /opt/sdk}
  here: {simulator: qemu}
