import pytest
from platformdirs import user_cache_path

from support.remotes import adbd, remote, sshd  # noqa: F401

CACHE = user_cache_path()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's ssh settings and agent stay out of the tests."""
    folder = tmp_path / "home"
    (folder / ".ssh").mkdir(parents=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE))
    monkeypatch.setenv("HOME", str(folder))
    for name in ("SSH_AUTH_SOCK", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)
    return folder
