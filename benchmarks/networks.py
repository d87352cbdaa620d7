"""Run configs/networks.yaml, and set the packets of ResNet-50 on HVX beside those of hannk.

python benchmarks/networks.py [RESULTS.json]
"""

import sys
from pathlib import Path

import hexrig
from hexrig.reports.terminal import plain_console, print_results

# The sum over its operators, counted under QEMU as ours are.
HANNK_RESNET50_PACKETS = 46_231_554

if __name__ == "__main__":
    finished = hexrig.bench(Path(__file__).parents[1] / "configs" / "networks.yaml")
    print_results(plain_console(), finished.results)
    for result in finished.results:
        if result.workload == "resnet50" and result.status == "passed" and result.packets:
            print(f"hannk takes {HANNK_RESNET50_PACKETS / result.packets:.2f}x as many packets.")
    if sys.argv[1:]:
        hexrig.save_results(sys.argv[1], finished.results)
    sys.exit(finished.exit_status)
