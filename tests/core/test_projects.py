"""Generators of several files, and hand-written HVX."""

import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

import hexrig
from support import cli

FILES = {
    "include/stages.h": """
        #include "Halide.h"
        Halide::Func scaled(Halide::Func input);
    """,
    "lib/stages.cpp": """
        #include "stages.h"
        Halide::Func scaled(Halide::Func input) {
            Halide::Var x;
            Halide::Func result;
            result(x) = input(x) * GAIN;
            return result;
        }
    """,
    "top.cpp": """
        #include "stages.h"
        struct Top : Halide::Generator<Top> {
            Input<Buffer<uint8_t, 1>> input{"input"};
            Output<Buffer<uint8_t, 1>> output{"output"};
            void generate() { output = scaled(input); }
        };
        HALIDE_REGISTER_GENERATOR(Top, top)
    """,
    "larger.c": """
        #include <hexagon_types.h>
        #include <hvx_hexagon_protos.h>
        #include "HalideRuntime.h"
        void store_vector(HVX_Vector *to, const HVX_Vector *from);
        int larger(halide_buffer_t *input, uint8_t least, halide_buffer_t *output) {
            for (int i = 0; i < output->dim[0].extent / 128; i++) {
                HVX_Vector value = Q6_Vub_vmax_VubVub(((HVX_Vector *)input->host)[i], Q6_Vb_vsplat_R(least + MORE));
                store_vector((HVX_Vector *)output->host + i, &value);
            }
            return 0;
        }
    """,
    "store.s": """
        .text
        .globl store_vector
        .type store_vector, @function
        store_vector:
            { v0.cur = vmem(r1+#0); vmem(r0+#0) = v0 }
            { jumpr r31 }
        .size store_vector, . - store_vector
    """,
    "larger.py": """
        import numpy as np, hexrig
        workload = hexrig.Workload(
            hexrig.CFunction("larger.c", "larger", {"input": "uint8[1]", "least": "uint8", "output": "uint8[1]"}),
            inputs={"input": "random:512", "least": 100},
            reference=lambda input, least: np.maximum(input, least),
            sources=["store.s"],
            defines={"MORE": 0},
        )
    """,
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_cpp_project_runs_from_its_own_tree_and_each_failure_names_the_option(tmp_path):
    assert "-I DIR" in hexrig.attempt("top.cpp", target="host").result.error
    assert (
        "--source FILE"
        in hexrig.attempt("top.cpp", target="host", include_dirs=["include"], defines=["GAIN=3"]).result.error
    )
    words = ["-t", "host", "--source", "lib/stages.cpp", "-I", "include", "-DGAIN=3"]
    np.save("in.npy", np.arange(8, dtype=np.uint8))
    assert cli.hexrig("run", "top.cpp", "input=in.npy", *words, "--output", ".").returncode == 0
    assert np.load("output.npy").tolist() == list(range(0, 24, 3))
    assert cli.hexrig("build", "top.cpp", *words, "--output", "app").returncode == 0

    Path("suite.yaml").write_text(
        "{targets: host, sources: lib/stages.cpp, include_dirs: include, defines: GAIN=3, cases: [top.cpp]}"
    )
    (result,) = hexrig.bench(tmp_path / "suite.yaml").results
    assert (result.status, result.params) == ("passed", {"-DGAIN": 3})


def test_a_c_function_with_intrinsics_and_assembly_is_a_workload():
    right = hexrig.run("larger.py").result
    assert (right.status, right.hvx_instructions >= 16) == ("passed", True)
    wrong = hexrig.run("larger.py", defines=["MORE=1"]).result
    assert (wrong.status, wrong.params) == ("failed", {"-DMORE": 1})


def test_compare_can_set_two_workloads_against_each_other():
    by_hand = hexrig.Result(workload="larger.c", device="sim", target="hexagon", status="passed", packets=100)
    halide = structs.replace(by_hand, workload="larger.py", params={"input": "random:512"}, packets=50)
    assert hexrig.compare([by_hand], [halide], ignore_names=True).changes[0].ratio == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": ["missing.c"]}, "no source file"),
        ({"sources": ["include/stages.h"]}, "Headers are found by -I"),
        ({"sources": "store.s"}, "is a list"),
        ({"sources": ["lib/stages.cpp"]}, "Python generator cannot use"),
        ({"include_dirs": ["missing"]}, "no folder of headers"),
        ({"defines": ["=1"]}, "NAME=VALUE"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("larger.py", **options)


def test_the_code_is_one_option_away(generators):
    result = hexrig.run(generators / "blur.py", target="host", emit=["stmt", "html", "assembly"]).result
    assert "The code is in blur.stmt, blur.stmt.html, blur.s." in result.notes
    assert "produce output" in Path("blur.stmt").read_text()
    assert "<html" in Path("blur.stmt.html").read_text()
    assert "hexrig_pipeline:" in Path("blur.s").read_text()


def test_a_c_function_with_no_reference_is_not_checked_against_itself():
    function = hexrig.CFunction("larger.c", "larger", {"input": "uint8[1]", "least": "uint8", "output": "uint8[1]"})
    with pytest.raises(hexrig.UsageError, match="Give it a reference"):
        hexrig.run(hexrig.Workload(function, inputs={"input": "random:512"}), target="host")
