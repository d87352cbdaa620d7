# The compute DSP of the Snapdragon 8 Gen 3. Whatever is not listed, the clocks too, is taken from v73, which is a guess.
name: v75
extends: v73
figures:
  hvx_units: {value: 4, published: "qualcomm/qemu's machine table of v75na"}
  l1_kib: {value: 16, published: "qualcomm/qemu's machine table of v75na"}
  instruction_cache_kib: {value: 32, published: "qualcomm/qemu's machine table of v75na"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table of v75na"}
  vtcm_kib: {value: 8192, published: "qualcomm/qemu's machine table of v75na"}
