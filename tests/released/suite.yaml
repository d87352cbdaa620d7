# Every setting of the first release. Users have such files, so this one is never edited.
devices: [sim, phones]
targets: arm
power: low
iterations: 7
threads: 2
timeout: 30
tolerance: 0.5
files: [taps.txt]
cases:
  - im2col channels=8
  - workload: [add, softmax]
    params: [width=3 height=4, {width: [5, 6]}]
    device: sim-board
    target: [hexagon]
    power: mips=500+latency=10
    iterations: 1
    threads: 4
    timeout: 2.5
    tolerance: 0
    files: [a, b]
