# yaml-language-server: $schema=../hexrig.schema.json
# An Android phone. Copy this to hexrig.yaml, or let `hexrig devices add phone` write the entry.
devices:
  phone:
    adb: {serial: 1A2B3C4D}  # as `adb devices` prints it; `adb: {}` is the only attached device
    hvx: v68                 # `hexrig doctor -d phone` reads it from the DSP
    power: turbo             # low_2, low, low_plus, nominal, nominal_plus, turbo, turbo_plus, max or default

  phone-wifi:
    adb: {address: "192.168.1.40:5555"}  # after `adb tcpip 5555`
    power: {mips: 1000, bandwidth: 12000, latency: 10}  # an explicit vote: MIPS, MB/s, microseconds

  lab-phone:
    adb:
      serial: 5E6F7A8B
      server: 127.0.0.1:15037  # another computer's adb server, after `ssh -L 15037:localhost:5037 lab`
    pool: lab                  # suites spread their cases over the devices of one pool
