"""Fixtures for devices behind real transports. Import all three: `sshd`, `adbd` and `remote`."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from hexrig.config import load_devices
from support.adbd import running_adbd
from support.relay import Relay
from support.sshd import running_sshd


@dataclass
class Remote:
    transport: str
    settings: dict
    relay: Relay
    folder: Path

    @property
    def workdir(self):
        return self.folder / "work dir"

    def device_file(self, **settings):
        """A device file in which this device is named `board`."""
        path = self.folder / "hexrig.yaml"
        entry = {self.transport: self.settings, "workdir": str(self.workdir), **settings}
        path.write_text(json.dumps({"devices": {"board": entry}}))
        return path

    def config(self, **settings):
        return load_devices(self.device_file(**settings))["board"]


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(scope="session")
def adbd(tmp_path_factory):
    with running_adbd(tmp_path_factory.mktemp("adbd")) as daemon:
        yield daemon


@pytest.fixture(params=["ssh", "adb"])
def remote(request, tmp_path):
    """Runs a test once over each transport."""
    server = request.getfixturevalue(f"{request.param}d")
    return Remote(request.param, server.settings(), server.relay, tmp_path)
