# The compute DSP of the Snapdragon 888. Whatever is not listed is taken from v73, which is a guess.
name: v68
extends: v73
figures:
  hvx_units: {value: 4, published: "qualcomm/qemu's machine table of v68n"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table of v68n"}
  vtcm_kib: {value: 4096, published: "qualcomm/qemu's machine table of v68n"}
  system_cache_kib: {value: 2048, guessed: "a share of a smaller system cache"}
megahertz:
  low_2: {value: 384, guessed: "no clock is public"}
  low: {value: 576, guessed: "no clock is public"}
  low_plus: {value: 768, guessed: "no clock is public"}
  nominal: {value: 1000, guessed: "no clock is public"}
  nominal_plus: {value: 1200, guessed: "no clock is public"}
  turbo: {value: 1350, guessed: "no clock is public"}
  turbo_plus: {value: 1400, guessed: "no clock is public"}
  max: {value: 1400, guessed: "no clock is public"}
  default: {value: 1000, guessed: "no clock is public"}
