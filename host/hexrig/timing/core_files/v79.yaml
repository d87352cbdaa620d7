# The compute DSP of the Snapdragon 8 Elite. Whatever is not listed, the clocks too, is taken from v73, which is a guess.
name: v79
extends: v73
figures:
  hvx_units: {value: 6, published: "qualcomm/qemu's machine table of v79na, and a log in llama.cpp's pull request 26373"}
  clusters: {value: 2, published: "qualcomm/hexagon-hypervisor: 2 clusters for up to 8 threads"}
  l1_kib: {value: 32, published: "qualcomm/qemu's machine table of v79na"}
  instruction_cache_kib: {value: 32, published: "qualcomm/qemu's machine table of v79na"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table of v79na"}
  vtcm_kib: {value: 8192, published: "qualcomm/qemu's machine table of v79na"}
  ddr_gb_per_s: {value: 40, guessed: "scaled up for faster LPDDR5X"}
  system_cache_gb_per_s: {value: 55, guessed: "scaled with ddr_gb_per_s"}
