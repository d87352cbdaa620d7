"""A stale binary never runs, and the cache stays sound and bounded."""

import json
import os
import subprocess
import textwrap
import time

import pytest

import hexrig
from hexrig_toolchain import cache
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


def test_two_processes_share_one_build(ramp):
    ramp.write_text(
        ramp.read_text()
        + "\nif 'HEXRIG_IN_GENERATOR' in __import__('os').environ:\n    print('x', file=open('builds', 'a'))\n"
    )
    files = [ramp.with_name(f"{number}.json") for number in range(2)]
    children = [subprocess.Popen([*HEXRIG, "run", ramp, "--json", file], stdout=subprocess.DEVNULL) for file in files]
    assert [child.wait() for child in children] == [0, 0]
    assert len({json.loads(file.read_text())["runs"][0]["packets"] for file in files}) == 1
    assert ramp.with_name("builds").read_text() == "x\n"


def test_building_again_gives_the_same_code(monkeypatch, tmp_path):
    """LLVM's defaults give this kernel one of two forms, at random."""
    arguments = {"channels": 64, "width": 112, "height": 112, "filter": 3, "stride": 2, "pad": 1}
    listings = set()
    for number in range(5):
        monkeypatch.setenv("HL_BUILD_NUMBER", str(number))
        *_, assembly = hexrig.build("max_pool", arguments, target="hexagon-no_runtime", output=tmp_path / str(number))
        listings.add(assembly.read_text())
    assert len(listings) == 1


def test_a_failed_or_interrupted_entry_leaves_nothing(empty_cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("test", 1, interrupted)
    assert not list(cache.root().rglob("half"))
    assert [path.name for path in cache.cached("test", 1, lambda folder: (folder / "whole").touch()).iterdir()] == [
        "whole"
    ]


def test_a_file_edited_during_its_build_is_built_again(empty_cache, tmp_path):
    source = tmp_path / "source"
    source.write_text("old")

    def make(folder):
        (folder / "copy").write_text(text := source.read_text())
        if text == "old":
            time.sleep(0.02)
            source.write_text("new")
        return [str(source)]

    copies = [(cache.cached_with_dependencies("test", 1, make) / "copy").read_text() for _ in range(2)]
    assert copies == ["old", "new"]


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
