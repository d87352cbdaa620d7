"""Runs the real command line."""

import subprocess
import sys

HEXRIG = [sys.executable, "-m", "hexrig"]


def hexrig(*arguments, **options):
    return subprocess.run([*HEXRIG, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
