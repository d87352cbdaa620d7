"""hexrig replaces only files that it wrote, whole, and keeps their modes."""

import os
import resource
import shutil
import subprocess

import pytest

import hexrig
from hexrig.runs.saving import save_outputs
from hexrig_toolchain.files import FileKind
from support import cli


@pytest.fixture
def blur(generators, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(generators / "blur.py", tmp_path)


@pytest.mark.parametrize(
    ("victim", "words"),
    [
        ("notes.json", ["run", "--json", "notes.json"]),
        ("output.npy", ["run", "--output", "."]),
        ("Blur.s", ["build", "--output", ".", "-t", "host"]),
        ("Blur.h", ["build", "--output", ".", "-t", "host"]),
        ("blur.tuned", ["tune", "output=128x4,256x4"]),
        ("blur.trace", ["trace"]),
    ],
)
def test_a_users_file_is_never_replaced(blur, tmp_path, victim, words):
    (tmp_path / victim).write_text("my own work\n")
    done = cli.hexrig(words[0], blur, *words[1:])
    assert (done.returncode, f"{victim} would be lost" in done.stderr) == (2, True)
    assert (tmp_path / victim).read_text() == "my own work\n"
    assert {path.name for path in tmp_path.iterdir()} == {victim, "blur.py"}


def test_a_file_is_known_until_it_is_edited_and_only_as_its_own_kind(tmp_path):
    path, kind = tmp_path / "file", FileKind("output")
    kind.write(path, b"first")
    path.chmod(0o600)
    kind.write(path, b"second")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"second", 0o600)
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        FileKind("trace").write(path, b"third")
    path.write_bytes(b"edited")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        kind.write(path, b"third")


def test_files_that_were_checked_in_are_known_by_their_contents(blur, tmp_path):
    results = [hexrig.run(blur, target="host").result]

    def write_all(target):
        hexrig.save_results("r.json", results)
        for suffix in ("html", "md", "csv"):
            hexrig.write_report(results, f"r.{suffix}")
        hexrig.build(blur, target=target, output=".", no_check=True)

    write_all("host-no_runtime")
    for path in tmp_path.iterdir():
        os.utime(path)
    results *= 2
    write_all("hexagon-no_runtime")
    assert len(hexrig.load_results("r.json")) == 2
    for name in ("Blur.s", "r.md"):
        before = (tmp_path / name).read_text()
        (tmp_path / name).write_text(before.replace("\n", " \n", 1))
        with pytest.raises(hexrig.UsageError, match=f"{name} would be lost"):
            write_all("host-no_runtime")
        (tmp_path / name).write_text(before)
    (tmp_path / "README.md").write_text("# My project\n")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        hexrig.write_report(results, "README.md")


def test_good_files_outlive_a_typo_a_full_disk_and_a_closed_pipe(blur, tmp_path):
    run = [*cli.HEXRIG, "run", blur, "input=random:2000x1000", "-t", "host", "--iterations", "1"]
    with subprocess.Popen([*run, "--json", "r.json", "--output", "."], stdout=subprocess.PIPE) as child:
        child.stdout.close()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert {path.name for path in before} == {"blur.py", "r.json", "output.npy"}

    assert subprocess.run([*run, "inptu=1", "--json", "r.json"], check=False).returncode == 2
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    made = hexrig.run(blur, {"input": "random:2000x1000"}, target="host")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(hexrig.UsageError, match=r"Cannot write .*output\.npy"):
            save_outputs(made, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
