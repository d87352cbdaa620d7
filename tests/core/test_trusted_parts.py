"""A trusted part leaves out the checks of its arguments, and no others."""

import pytest

import hexrig
from hexrig_toolchain.generators.building import generate
from hexrig_toolchain.generators.generator import Generator

SOURCE = """
import halide as hl

@hl.generator(name="differences")
class Differences:
    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        x, halved = hl.Var("x"), hl.Func("halved")
        halved[x] = g.input[x] / 2
        g.output[x] = halved[x + 1] - halved[x]
        halved.compute_root()
"""


@pytest.mark.parametrize(
    ("trusted", "target", "checks_arguments"), [(False, "hexagon", True), (True, "hexagon", False), (True, "arm", True)]
)
def test_only_the_dsp_drops_checks_and_it_still_reports_a_failed_allocation(
    tmp_path, trusted, target, checks_arguments
):
    (tmp_path / "differences.py").write_text(SOURCE)
    generator = Generator(tmp_path / "differences.py", trusted=trusted)
    target = hexrig.Target.parse(target).with_features("no_runtime")
    (compiled,) = generate(generator, target, "differences").folder.glob("*.o")
    assert (b"halide_error_access_out_of_bounds" in compiled.read_bytes()) == checks_arguments
    assert b"halide_error_out_of_memory" in compiled.read_bytes()
