# yaml-language-server: $schema=../hexrig.schema.json
# Qualcomm's cycle-counting simulator, for those who have the Hexagon SDK.
devices:
  iss:
    simulator: hexagon-sim
    sdk: /opt/Hexagon_SDK/6.2.0.1  # leave it out where HEXAGON_SDK_ROOT is set
    hvx: v73                       # the core that it simulates
    timeout: 3600                  # it is far slower than QEMU
