"""Checks, for every kind of target, that two builds give the same bytes and name no path."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.exports import check_two_builds

TARGETS = ["android-dsp", "linux-dsp", "hexagon", "arm", "offload", "host", "android", "android32"]

with tempfile.TemporaryDirectory() as scratch:
    check_two_builds(TARGETS, Path(scratch))
print(f"Two builds gave the same bytes for {', '.join(TARGETS)}.")
