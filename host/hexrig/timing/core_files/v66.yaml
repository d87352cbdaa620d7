# The compute DSP of the Snapdragon 855 and 865. Whatever is not listed is taken from v73, which is a guess.
name: v66
extends: v73
figures:
  hvx_units: {value: 4, published: "qualcomm/qemu's machine table of v66g, and nnlib's interface.c"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table of v66g"}
  vtcm_kib: {value: 256, published: "qualcomm/qemu's machine table of v66g, and nnlib's interface.c"}
  ddr_gb_per_s: {value: 20, guessed: "two thirds of the 29.9 GB/s peak of LPDDR4X"}
  system_cache_kib: {value: 2048, guessed: "a share of a smaller system cache"}
  system_cache_gb_per_s: {value: 30, guessed: "scaled with ddr_gb_per_s"}
megahertz:
  low_2: {value: 300, guessed: "no clock is public"}
  low: {value: 480, guessed: "no clock is public"}
  low_plus: {value: 600, guessed: "no clock is public"}
  nominal: {value: 800, guessed: "no clock is public"}
  nominal_plus: {value: 960, guessed: "no clock is public"}
  turbo: {value: 1100, guessed: "no clock is public"}
  turbo_plus: {value: 1200, guessed: "no clock is public"}
  max: {value: 1200, guessed: "no clock is public"}
  default: {value: 800, guessed: "no clock is public"}
