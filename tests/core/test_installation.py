"""hexrig works where it is installed, away from the checkout, and on a computer that has no QEMU."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.cli import hexrig

CHECKOUT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (shutil.which("git") and (CHECKOUT / ".git").exists()):
        pytest.skip("needs a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_im2col_runs_from_an_installed_copy(source, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    # The dependencies are borrowed, to save their download. Only a site folder's own .pth files are read, so the
    # checkout is not.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed", source(tmp_path)]
    subprocess.run([python, "-m", "pip", *install], check=True)
    where = subprocess.check_output(
        [python, "-c", "import hexrig_kernels as k; print(k.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(tmp_path))
    # This makes the borrowed packages count as installed, as they are here, so the cache knows the same compilers.
    environment = {**os.environ, "PYTHONUSERBASE": sys.prefix}
    command = [python.with_name("hexrig"), "run", "im2col"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "PASSED" in done.stdout


def path_without(folder, hidden):
    for directory in ("/usr/bin", "/usr/sbin"):
        for program in Path(directory).iterdir():
            if not program.name.startswith(hidden) and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return {**os.environ, "PATH": str(folder)}


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_without_qemu_the_distributions_own_is_unpacked(generators, tmp_path):
    usual = hexrig("run", generators / "blur.py")
    unpacked = hexrig("run", generators / "blur.py", env=path_without(tmp_path, ("qemu",)))
    assert (unpacked.returncode, unpacked.stdout) == (0, usual.stdout), unpacked.stderr


def test_without_qemu_or_apt_the_install_command_is_printed(generators, tmp_path):
    done = hexrig("run", generators / "blur.py", env=path_without(tmp_path, ("qemu", "apt")))
    assert done.returncode == 4
    assert "dnf install qemu-user" in done.stderr
