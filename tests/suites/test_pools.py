import json
import socket
from pathlib import Path

import pytest

import hexrig
from hexrig.sites import remote as remote_sites
from hexrig.sites.remote import RemoteSite
from support.remotes import sshd  # noqa: F401


@pytest.fixture
def pool(sshd, tmp_path, workloads, monkeypatch):  # noqa: F811
    """Runs six jobs on a pool of two simulators behind ssh and the given members."""
    monkeypatch.setattr(remote_sites, "RETRY_PAUSES", ())

    def bench(**others):
        near = {name: {"ssh": sshd.settings(), "simulator": "qemu", "workdir": str(tmp_path / name)} for name in "ab"}
        devices = {name: {**settings, "pool": "farm"} for name, settings in {**others, **near}.items()}
        Path("devices.yaml").write_text(json.dumps({"devices": devices}))
        jobs = [hexrig.Job(workloads / "checked.py", {"label": label}, "farm") for label in range(6)]
        results = hexrig.bench(jobs, config="devices.yaml").results
        assert [(result.status, result.device) for result in results] == [("passed", "farm")] * 6
        return {result.device_facts["member"] for result in results}

    return bench


def test_a_pool_uses_every_member_that_answers_and_has_the_target(pool, sshd, caplog):  # noqa: F811
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {"ssh": {**sshd.settings(), "port": closed.getsockname()[1]}, "simulator": "qemu"}
        assert pool(down=down, no_dsp={}) == {"a", "b"}
    assert caplog.text.count("Going on without 'down'") == 1


def test_the_jobs_of_a_member_that_is_lost_go_to_the_others(pool, monkeypatch, caplog):
    usual = RemoteSite.launch

    def launch(site, *arguments):
        if site._name == "a":
            raise hexrig.DeviceError("The cable is out.")
        return usual(site, *arguments)

    monkeypatch.setattr(RemoteSite, "launch", launch)
    assert pool() == {"b"}
    assert "Going on without 'a'" in caplog.text
