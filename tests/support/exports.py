"""Checks on the files that `hexrig build` writes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from hexrig_toolchain import cache, tools
from support.dsp_devices import PIPELINES

BUILD_EACH = """
import sys, hexrig
for target in sys.argv[1:]:
    hexrig.build("dsp_pipelines.py:" + ("brighten" if "dsp" in target or target == "offload" else "on_cpu"),
                 target=target, name="given", output=f"out/{target}", no_check=True, sources=["where.c"])
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_two_builds(targets, scratch):
    """Builds in two folders, with two caches, must give the same bytes and name no path."""
    first, second, other_cache = scratch / "first", scratch / "the second", scratch / "cache" / "hexrig"

    def build_in(folder, **variables):
        folder.mkdir()
        shutil.copy(PIPELINES, folder)
        (folder / "where.c").write_text("const char *where = __FILE__;")
        command = [sys.executable, "-c", BUILD_EACH, *targets]
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
        return contents(folder / "out")

    files = build_in(first)
    # The second cache borrows only what is the same for every pipeline, which would take minutes to build again.
    (other_cache / "entries").mkdir(parents=True)
    (other_cache / "zig").symlink_to(cache.root() / "zig")
    for entry in (cache.root() / "entries").iterdir():
        if entry.name.partition("-")[0] in ("arithmetic", "c", "libraries", "mends", "runtime"):
            (other_cache / "entries" / entry.name).symlink_to(entry)
    again = build_in(second, XDG_CACHE_HOME=str(other_cache.parent))

    assert list(other_cache.glob("entries/pipeline-*"))
    assert [name for name in files | again if files.get(name) != again.get(name)] == []
    assert all(b"int given(" in files[f"{target}/given.h"] for target in targets)
    folders = [scratch, cache.root(), tools.C_FOLDER, Path(sys.prefix)]
    paths = re.compile("|".join(r"\W*_*".join(map(re.escape, folder.parts[-2:])) for folder in folders).encode())
    assert [name for name, data in files.items() if paths.search(data)] == []
