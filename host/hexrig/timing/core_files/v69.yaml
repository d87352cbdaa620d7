# The compute DSP of the Snapdragon 8 Gen 1. The memory figures of v73 were mostly fitted on this chip. No clock is
# public, so those of v73 stand in as a guess.
name: v69
extends: v73
figures:
  hvx_units: {value: 4, published: "qualcomm/qemu's machine table of v69na"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table of v69na"}
  vtcm_kib: {value: 8192, published: "qualcomm/qemu's machine table of v69na"}
