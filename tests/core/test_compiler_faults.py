"""A correct generator works, though Halide or LLVM alone would get it wrong."""

import textwrap

import numpy as np
import pytest

import hexrig
from hexrig_toolchain.generators import Generator, identify
from support.fault_search import Failure, failure_of, shrunk
from support.random_pipelines import Program, Read, Stage, Term, random_program, source

DATA = {"n": 21, "bytes": "random:2048", "halves": "random:2048", "words": f"random:2048:{-(2**31)}..{2**31 - 1}"}


def note_with(result, words):
    (note,) = [note for note in result.notes if words in note]
    return note


def written(path, text):
    path.write_text(textwrap.dedent(text))
    return path


def test_each_known_fault_is_mended_and_recorded(generators):
    result = hexrig.run(generators / "compiler_faults.py", DATA).result
    assert result.status == "passed", result.error
    for fault, funcs in {
        "part of a vector pair": ["narrowed_half", "short_product"],
        "even and odd lanes": ["column_sums", "widened", "plus_scalar"],
        "guarded store": ["first_cells"],
        "irregular shuffles": ["pixels"],
        "r16": ["on_stack"],
        "shift that narrows": ["long_shift"],
        "dot product": ["pair_sums"],
        "strided stores": ["both"],
        "one more lane": ["one_lane_over"],
        "guarded tail": [],
        "aligned loads": [],
        "division": [],
        "select": [],
    }.items():
        note = note_with(result, fault)
        assert all(f"'{func}'" in note for func in funcs), note
    assert not any("unvectorised" in note for note in result.notes)


def test_without_the_mends_the_check_finds_the_fault(generators, monkeypatch):
    monkeypatch.setenv("HEXRIG_NO_MENDS", "1")
    assert hexrig.run(generators / "compiler_faults.py", {**DATA, "only": "accumulated"}).result.status == "failed"


def test_another_abort_costs_only_the_guilty_func_its_vectors(generators):
    result = hexrig.run(generators / "compiler_faults.py", {**DATA, "only": "long_shift wide_lanes"}).result
    assert result.status == "passed"
    note = note_with(result, "unvectorised")
    assert "of 'wide_lanes' (" in note
    assert "no 64-bit lanes" in note
    assert "'long_shift'" in note_with(result, "shift that narrows")


def test_a_cpp_generator_is_mended_and_its_alias_finds_the_autoscheduler(generators):
    file = generators / "compiler_faults.cpp"
    result = hexrig.run(f"{file}:half").result
    assert result.status == "passed"
    assert "'output'" in note_with(result, "vector pair")
    assert hexrig.run(f"{file}:automatic", target="host").result.status == "passed"


def test_wrong_values_are_built_again_without_the_pipeliner_and_that_build_is_exported(tmp_path):
    file = written(
        tmp_path / "broken.py",
        """
        import os
        import halide as hl

        @hl.generator(name="broken")
        class Broken:
            input = hl.InputBuffer(hl.UInt(8), 1)
            output = hl.OutputBuffer(hl.UInt(8), 1)

            def generate(g):
                # This stands for the fault: with the pipeliner, the code for HVX adds another number.
                for_hvx = g.target().has_feature(hl.TargetFeature.HVX)
                pipelined = for_hvx and "pipeliner=false" not in os.environ["HL_LLVM_ARGS"]
                x = hl.Var("x")
                g.output[x] = g.input[x] + (77 if pipelined else 55)
        """,
    )
    exported = hexrig.build(file, {"output": "8"}, output=tmp_path / "out")
    assert exported.check.status == "passed"
    assert note_with(exported, "-enable-pipeliner=false")
    listing = (tmp_path / "out" / "broken.s").read_text()
    assert "#55)" in listing
    assert "#77)" not in listing


@pytest.mark.parametrize("seed", range(5))
def test_a_random_pipeline_gives_the_hosts_values(seed):
    failure = failure_of(random_program(seed))
    assert not failure, str(failure)


def test_a_failure_shrinks_to_what_causes_it():
    def run(program):
        return Failure(program, "wrong", True) if "hl.min(" in source(program) and program.lanes == 64 else None

    least = Term("u8", "hl.min({0}, {1})", (Read("u8", dx=3), Term("u8", "(~{0})", (Read("u8", step="2 * x"),))))
    value = Term("u8", "({0} + {1})", (Read("u8"), least))
    failure = shrunk(run(Program((Stage(value, update="max", lanes=32),), lanes=64, channels=3)), 100, run)
    assert failure.program == Program((Stage(Term("u8", least.template, (Read("u8"), Read("u8")))),), lanes=64)
    assert failure.kind == "wrong values with min"


SCALED = """
    import random
    import halide as hl

    @hl.alias(automatic={{"autoscheduler": "Mullapudi2016"}})
    @hl.generator(name="scaled")
    class Scaled:
        input = hl.InputBuffer(hl.Float(32), 1)
        output = hl.OutputBuffer(hl.Float(32), 1)

        def generate(g):
            x = hl.Var("x")
            g.output[x] = {}
            g.input.set_estimates([(0, 64)])
            g.output.set_estimates([(0, 64)])
"""


def run_scaled(folder, value, name="scaled", **options):
    return hexrig.run(f"{written(folder / 'scaled.py', SCALED.format(value))}:{name}", target="host", **options)


def test_an_alias_finds_its_autoscheduler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_scaled(tmp_path, "g.input[x] * 2", "automatic", emit=["stmt"]).result.status == "passed"
    (statement,) = tmp_path.glob("*.stmt")
    assert "ramp(" in statement.read_text()


def test_a_zero_of_the_other_sign_is_built_anew(generators, tmp_path):
    for zero in (0.0, -0.0):
        output = run_scaled(tmp_path, f"hl.f32({zero})", no_check=True).outputs["output"]
        assert (np.signbit(output) == np.signbit(zero)).all()
    in_cpp = [Generator(generators / "compiler_faults.cpp", "zero", {"negative": sign}) for sign in ("true", "false")]
    assert len({identify(each, hexrig.Target.parse("host")).pipeline for each in in_cpp}) == 2


def test_constants_with_no_seed_are_named_as_the_cause(tmp_path):
    result = run_scaled(tmp_path, "g.input[x] + hl.f32(random.uniform(0, 1e6))").result
    assert result.status == "failed"
    assert note_with(result, "Give its random numbers a seed")


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_the_plain_schedule_calls_an_extern_stage_once_for_its_whole_region(generators, tmp_path, language):
    # The stage writes its region's size, which is 1 if it is called for each point.
    stage = written(
        tmp_path / "size.c",
        """
        #include "HalideRuntime.h"
        int size(halide_buffer_t *out) {
            for (int i = 0; out->host && i < out->dim[0].extent; i++) out->host[i] = out->dim[0].extent;
            return 0;
        }
        """,
    )
    in_python = written(
        tmp_path / "staged.py",
        """
        import halide as hl

        @hl.generator(name="staged")
        class Staged:
            output = hl.OutputBuffer(hl.UInt(8), 1)

            def generate(g):
                x, size = hl.Var("x"), hl.Func("size")
                size.define_extern("size", [], hl.UInt(8), 1, hl.NameMangling.C)
                g.output[x] = size.compute_root()[x] + hl.u8(x)
                g.output.vectorize(x, 8)
        """,
    )
    file = in_python if language == "python" else f"{generators}/compiler_faults.cpp:staged"
    run = hexrig.run(hexrig.Workload(file, c_sources=[stage]), {"output": "24"}, target="host")
    assert (run.result.status, run.result.validation.against) == ("passed", "host")
    assert run.expected["output"].tolist() == list(range(24, 48))
