import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def workloads():
    """Shared by the tests, so that each variant is compiled once."""
    return Path(__file__).parent / "workloads"


@pytest.fixture
def own_workloads(workloads, tmp_path):
    """A copy that a test may edit."""
    return Path(shutil.copytree(workloads, tmp_path / "project", ignore=shutil.ignore_patterns("__pycache__")))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """A batch resumes only in the folder where it began, so no test takes up another's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
