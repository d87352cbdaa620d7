import re
import shutil
from pathlib import Path

import pytest

import hexrig
from support import cli
from support.dsp_programs import TARGETS, compile_program

HERE = Path(__file__).parent


@pytest.mark.parametrize("target", TARGETS.values())
def test_halides_im2col_benchmark_runs_unchanged(shared, target, tmp_path):
    driver = shutil.copy(next((shared / "seeds").glob("002_*")), tmp_path / "driver.cpp")
    hexrig.build(HERE / "im2col_generator.py", target=target, output=tmp_path)
    program = compile_program("c++", tmp_path, target, driver, HERE / "small_libcxx.cpp")
    done = cli.hexrig("exec", "--", program, 8, 6, 6, 1, 1, 1, 1, 3, 3, 7, 0)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Success!")
    assert re.search(r"; compute client; turbo; HVX on; \d+ runs; HVX off; default\n", done.stderr)
