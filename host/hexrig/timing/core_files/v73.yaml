# The compute DSP of the Snapdragon 8 Gen 2 (SM8550). docs/estimates.md describes the format and the published timings.
name: v73
figures:
  hvx_units: {value: 4, published: "qualcomm/qemu, hw/hexagon: the machine table of v73na"}
  clusters: {value: 2, published: "qualcomm/hexagon-hypervisor, kernel/data/globals/globals.ref.c"}
  l1_kib: {value: 16, published: "qualcomm/qemu's machine table"}
  instruction_cache_kib: {value: 32, published: "qualcomm/qemu's machine table"}
  l2_kib: {value: 1024, published: "qualcomm/qemu's machine table"}
  vtcm_kib: {value: 8192, published: "qualcomm/qemu's machine table"}
  l1_ways: {value: 4, guessed: "the HVX manual says that sets typically have 4 to 8 ways"}
  l2_ways: {value: 8, guessed: "the HVX manual says that sets typically have 4 to 8 ways"}

  vector_packet_cycles: {value: 2, published: "counters read on an SM8550, in MansfieldPlumbing/Kokoro-Hexagon"}
  early_operand_cycles: {value: 2, published: "the HVX manual's rule for early operands, and LLVM's itineraries"}
  store_to_load_cycles: {value: 30, published: "the HVX manual: about 15 packets hide it"}
  gather_cycles: {value: 8, guessed: "the HVX manual gives 2 packets without bank conflicts and 6 at random"}
  extract_cycles: {value: 20, guessed: "the HVX manual names vextract as slow, with no figure"}
  taken_branch_cycles: {value: 1, guessed: "no figure is public"}
  mispredicted_branch_cycles: {value: 4, guessed: "no figure is public"}
  vector_queue_packets: {value: 16, fitted: "XNNPACK's matrix products; the v66 counter list names the queue"}

  l1_miss_cycles: {value: 16, guessed: "the HVX manual allows 30 cycles after a dcfetch"}
  instruction_miss_cycles: {value: 8, guessed: "half of an L1 miss, as code is fetched ahead"}
  l2_cycles_per_vector: {value: 1.1, fitted: "TVM's four threads within L2"}

  ddr_latency_ns: {value: 170, fitted: "XNNPACK's scalar sum down columns, whose every load misses"}
  miss_slots: {value: 10, fitted: "16 to 19 ns a vector for one thread without prefetch, in three sources"}
  dcfetch_slots: {value: 12, fitted: "onnxsim's add with dcfetch"}
  l2fetch_slots: {value: 35, fitted: "about 26 GB/s with l2fetch, at github.com/chraac/llama.cpp/issues/34"}
  l2fetch_requests: {value: 3, published: "Qualcomm's comment in Halide's src/runtime/qurt_hvx.cpp, for early cores"}
  ddr_gb_per_s: {value: 29, fitted: "TVM's four threads on 6 MiB"}
  system_cache_kib: {value: 3584, fitted: "TVM's test is faster up to 3 MiB, and XNNPACK's sum of 4 MiB is not"}
  system_cache_latency_ns: {value: 110, fitted: "TVM's one thread on 1.5 and 3 MiB"}
  system_cache_gb_per_s: {value: 42, fitted: "TVM's four threads on 1.5 and 3 MiB"}

  wake_ns: {value: 1000, fitted: "TVM's threads add 1.5 microseconds; its division with join_ns is a guess"}
  join_ns: {value: 500, fitted: "as wake_ns"}
  task_cycles: {value: 150, guessed: "Halide's pool takes a lock and searches its jobs for each task"}
megahertz:
  low_2: {value: 384, guessed: "no table of corners is public"}
  low: {value: 576, guessed: "no table of corners is public"}
  low_plus: {value: 768, guessed: "no table of corners is public"}
  nominal: {value: 1000, guessed: "no table of corners is public"}
  nominal_plus: {value: 1200, guessed: "no table of corners is public"}
  turbo: {value: 1401.6, published: "measured on an SM8550, in MansfieldPlumbing/Kokoro-Hexagon"}
  turbo_plus: {value: 1478.4, published: "measured on an SM8550, in MansfieldPlumbing/Kokoro-Hexagon"}
  max: {value: 1478.4, published: "measured on an SM8550, in MansfieldPlumbing/Kokoro-Hexagon"}
  default: {value: 1000, guessed: "with no vote the firmware chooses; taken as nominal"}
