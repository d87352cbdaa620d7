"""Runs the examples in the README and the docs, each page in a folder of its own.

A `sh` or `python` block runs unless the line before it is `<!-- needs: WHAT -->`. A block that follows the words
"Save this as `NAME`" is saved instead. Full frames of random input are made small, and searches short.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]
BLOCK = re.compile(r"((?:.+\n)*\n?(?:<!--.*-->\n)?)^```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def examples(page):
    for before, language, code in BLOCK.findall(page.read_text()):
        saved = re.search(r"Save\s+this\s+as\s+`(.+?)`", before)
        if saved or (language in ("sh", "python") and "<!-- needs:" not in before):
            yield saved and saved[1], language, code


@pytest.mark.parametrize("page", [page for page in PAGES if list(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copy(ROOT / "examples" / "blur.py", tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 300), np.uint8)).save(tmp_path / "photo.png")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for name, language, code in examples(page):
        code = code.replace("random:1920x1080", "random:384x40").replace(
            "hexrig schedule", "hexrig schedule --budget 1"
        )
        if name:
            (tmp_path / name).write_text(code)
            continue
        command = ["bash", "-e", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"\((docs/\S+?\.md)", README.read_text())
    assert {ROOT / path for path in listed} == set(MANUAL)


def test_the_shell_completes_commands_and_workloads():
    def completions(line):
        words = {"_HEXRIG_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return subprocess.check_output([sys.executable, "-m", "hexrig"], env=os.environ | words, text=True).split()

    assert completions("hexrig pro") == ["plain,profile"]
    assert completions("hexrig run im") == ["plain,im2col"]
