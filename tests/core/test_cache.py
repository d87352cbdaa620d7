"""A stale binary never runs, and the cache stays sound and bounded."""

import os
import shutil
import subprocess
import textwrap
import time

import pytest

import hexrig
from hexrig_toolchain import cache, generators
from support.cli import HEXRIG

GENERATOR = """
    from pathlib import Path
    import halide as hl
    import hexrig
    from constants import STEP

    @hl.generator(name="ramp")
    class Ramp:
        output = hl.OutputBuffer(hl.Int(32), 1)

        def generate(g):
            x = hl.Var("x")
            g.output[x] = x * STEP + int(Path(__file__).with_name("start.txt").read_text()) + 100

    workload = hexrig.Workload(Ramp, outputs={"output": [2]}, reference=lambda: {"output": [0, STEP]}, tolerance=999)
"""


@pytest.fixture
def ramp(tmp_path):
    (tmp_path / "ramp.py").write_text(textwrap.dedent(GENERATOR))
    (tmp_path / "constants.py").write_text("STEP = 1\n")
    (tmp_path / "start.txt").write_text("0")
    return tmp_path / "ramp.py"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def edit(path, old, new):
    """With the size and the time unchanged, which fools Python's own bytecode cache."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_every_file_that_a_generator_reads_counts(ramp):
    subprocess.run([HEXRIG[0], "-m", "compileall", "-q", ramp.parent], check=True)
    assert hexrig.run(ramp).outputs["output"].tolist() == [100, 101]
    edit(ramp.with_name("constants.py"), "1", "2")
    run = hexrig.run(ramp)
    assert (run.outputs["output"].tolist(), run.expected["output"].tolist()) == ([100, 102], [0, 2])
    edit(ramp.with_name("start.txt"), "0", "5")
    assert hexrig.run(ramp).outputs["output"].tolist() == [105, 107]
    edit(ramp, "+ 100", "+ 200")
    last = hexrig.run(ramp)
    assert last.outputs["output"].tolist() == [205, 207]
    assert last.result.source_hash != run.result.source_hash


def test_a_pipeline_is_compiled_once_however_its_file_is_worded(ramp):
    def built():
        return generators.generate(generators.Generator(ramp), hexrig.Target.parse("host-no_runtime"), "f").folder

    first = built()
    edit(ramp, "import hexrig", "import hexrig  # reworded")
    assert built() == first


PYTHON_READERS = {
    "memmap": "int(np.memmap('k.txt', np.uint8)[0]) - ord('0')",
    "listing": "sum(int(open(name).read()) for name in glob.glob('taps/*'))",
    "environment": "int(os.environ['_'.join(['GAIN', 'K'])])",
    "program": "int(subprocess.check_output(['cat', 'k.txt']))",
}


@pytest.mark.parametrize("reader", PYTHON_READERS.values(), ids=PYTHON_READERS)
def test_nothing_that_a_generator_reads_goes_stale(tmp_path, monkeypatch, reader):
    (tmp_path / "taps").mkdir()
    (tmp_path / "gain.py").write_text(
        textwrap.dedent(f"""
        import glob, os, subprocess
        import halide as hl, numpy as np

        @hl.generator(name="gain")
        class Gain:
            output = hl.OutputBuffer(hl.Int(32), 0)

            def generate(g):
                g.output[()] = {reader}
        """)
    )
    for value in (1, 2):
        (tmp_path / "k.txt").write_text(str(value))
        (tmp_path / "taps" / str(value)).write_text("1")
        monkeypatch.setenv("GAIN_K", str(value))
        assert hexrig.run(tmp_path / "gain.py", target="host").outputs["output"] == value


@pytest.mark.parametrize(
    "line",
    [
        "g.input.dim(0).set_bounds(0, 8 * {k})",
        "g.input.set_host_alignment(64 * {k})",
        "g.input.set_estimates([(0, {k})])",
        "g.output.output_buffer().dim(0).set_min({k})",
        "g.unused.set_range(0.0, {k}e-9)",
        "g.unused.set_estimate({k}.0)",
        "g.add_requirement(g.unused < {k})",
        "g.output[x] += hl.Buffer(np.float32([{k}]), name='table')[0]",
    ],
)
def test_constraints_and_constants_are_part_of_a_pipelines_identity(tmp_path, line):
    def identity(k):
        (tmp_path / "copy.py").write_text(
            textwrap.dedent(f"""
            import halide as hl, numpy as np

            @hl.generator(name="copy")
            class Copy:
                input = hl.InputBuffer(hl.Float(32), 1)
                unused = hl.InputScalar(hl.Float(32))
                output = hl.OutputBuffer(hl.Float(32), 1)

                def generate(g):
                    x = hl.Var("x")
                    g.output[x] = g.input[x]
                    {line.format(k=k)}
            """)
        )
        return generators.identify(generators.Generator(tmp_path / "copy.py"), hexrig.Target.parse("host")).pipeline

    assert identity(1) == identity(1) != identity(2)


CPP_READER = """
    #include "Halide.h"
    #include <fstream>
    #include <offset.h>
    struct Gain : Halide::Generator<Gain> {
        GeneratorParam<std::string> file{"file", "k.txt"};
        Output<Buffer<int, 0>> output{"output"};
        void generate() {
            int k = 0;
            std::ifstream(file.value()) >> k;
            output() = k + OFFSET;
        }
    };
    HALIDE_REGISTER_GENERATOR(Gain, gain)
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_cpp_generators_files_and_system_headers_never_go_stale(tmp_path, monkeypatch):
    for folder in ("own", "first", "second"):
        (tmp_path / folder).mkdir()
    (tmp_path / "own/gain.cpp").write_text(CPP_READER)
    (tmp_path / "second/offset.h").write_text("#define OFFSET 10")
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", f"{tmp_path}/first:{tmp_path}/second")
    monkeypatch.chdir(tmp_path)

    def value(**arguments):
        return hexrig.run("own/gain.cpp", arguments, target="host").outputs["output"]

    for k in (1, 2):
        (tmp_path / "own/k.txt").write_text(str(k))
        assert value() == 10 + k
    with pytest.raises(hexrig.UsageError, match=r"There is no 'k\.txt' in this folder"):
        value(file="k.txt")
    (tmp_path / "k.txt").write_text("3")
    assert value(file="k.txt") == 13
    (tmp_path / "first/offset.h").write_text("#define OFFSET 20")
    assert value() == 22


SETTER = """
    import halide as hl, hexrig
    import constants

    VALUE, TABLE, COMBINE = 1, {{"k": 0, "type": hl.Int(32)}}, max

    @hl.generator(name="value")
    class Value:
        more = 0
        output = hl.OutputBuffer(hl.Int(32), 0)

        def generate(g):
            g.output[()] = COMBINE(0, helper()) + g.more + TABLE["k"] + constants.STEP

    def helper():
        return VALUE

    def workload(n: int = 0):
        global VALUE, COMBINE
        {line}
        return hexrig.Workload(Value)
"""


@pytest.mark.parametrize("line", ["VALUE += n", "Value.more = n", "TABLE['k'] = n", "constants.STEP += n"])
def test_a_variable_that_the_workload_sets_reaches_the_generator(ramp, line):
    ramp.write_text(textwrap.dedent(SETTER.format(line=line)))
    assert hexrig.run(ramp, {"n": 5}, target="host").outputs["output"] == 7


@pytest.mark.parametrize("line", ["COMBINE = lambda a, b: a - b", "TABLE['type'] = hl.Int(8)"])
def test_one_that_cannot_be_passed_on_is_refused(ramp, line):
    ramp.write_text(textwrap.dedent(SETTER.format(line=line)))
    with pytest.raises(hexrig.UsageError, match="has been changed since that file was loaded"):
        hexrig.run(ramp, target="host")


def test_building_again_gives_the_same_code(monkeypatch, tmp_path):
    """LLVM's defaults give this kernel one of two forms, at random."""
    arguments = {"channels": 64, "width": 112, "height": 112, "filter": 3, "stride": 2, "pad": 1}
    listings = set()
    for number in range(5):
        monkeypatch.setenv("HL_BUILD_NUMBER", str(number))
        *_, assembly = hexrig.build(
            "max_pool", arguments, target="hexagon-no_runtime", output=tmp_path / str(number), no_check=True
        )
        listings.add(assembly.read_text())
    assert len(listings) == 1


def test_a_failed_or_interrupted_entry_leaves_nothing(empty_cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("test", 1, interrupted)
    assert not list(cache.root().rglob("half"))
    assert (cache.cached("test", 1, lambda folder: (folder / "whole").touch()) / "whole").exists()


@pytest.mark.parametrize("damage", ["emptied", "cut", "changed", "not executable"])
def test_a_damaged_entry_is_made_again(empty_cache, damage):
    def make(folder):
        (folder / "tool").write_text("whole")
        (folder / "tool").chmod(0o700)

    tool = cache.cached("test", 1, make) / "tool"
    time.sleep(0.01)
    if damage == "emptied":
        for path in tool.parent.iterdir():
            path.unlink()
    elif damage == "not executable":
        tool.chmod(0o600)
    else:
        edit(tool, "whole", "" if damage == "cut" else "wrong")
    assert cache.cached("test", 1, make) == tool.parent
    assert (tool.read_text(), os.access(tool, os.X_OK)) == ("whole", True)


def test_a_copied_cache_that_can_only_be_read_is_used(empty_cache, tmp_path, monkeypatch):
    cache.cached("test", 1, lambda folder: (folder / "data").write_text("kept"))
    shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "copy"))
    before = sorted(cache.root().rglob("*"))
    # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setattr(os, "utime", lambda *_: os.chmod(tmp_path / "missing", 0))
    assert (cache.cached("test", 1, pytest.fail) / "data").read_text() == "kept"
    assert (cache.cached("test", 2, lambda folder: (folder / "new").touch()) / "new").exists()
    assert sorted(cache.root().rglob("*")) == before


def test_pruning_removes_the_least_recently_used_but_nothing_in_use(empty_cache):
    entries = [
        cache.cached("test", key, lambda folder: (folder / "data").write_bytes(os.urandom(1 << 20))) for key in range(4)
    ]
    for hours, entry in zip((5, 4, 3), entries, strict=False):
        os.utime(entry, (time.time() - 3600 * hours,) * 2)
    cache.cached("test", 0, pytest.fail)
    cache.prune(3_500_000, force=True)
    assert [entry.exists() for entry in entries] == [True, False, True, True]
    cache.prune(0, force=True)
    assert [entry.exists() for entry in entries] == [True, False, False, True]
