import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

import hexrig
from support import cli
from support.cluster import running_cluster

# It says where it found each of its files.
TRAVELLER = """
import time
from pathlib import Path

import numpy as np
import scale_constants

import hexrig


def workload(data: Path, label: int = 0) -> hexrig.Workload:
    def review(outputs):
        time.sleep(0.3)
        extra = Path(__file__).with_name("extra.txt")
        return hexrig.Review({"extra": float(extra.read_text())}, [__file__, scale_constants.__file__, str(data)])

    return hexrig.Workload(
        "scale.py",
        params={"lanes": 128},
        inputs={"input": np.load(data)},
        reference=lambda input: (input >> 1) * 3 + scale_constants.OFFSET,
        review=review,
    )
"""


def listening():
    return [link for link in psutil.Process().net_connections() if link.status == psutil.CONN_LISTEN]


def test_files_are_sent_and_a_killed_worker_loses_and_doubles_nothing(own_workloads, tmp_path):
    (own_workloads / "traveller.py").write_text(TRAVELLER)
    (own_workloads / "extra.txt").write_text("42")
    # Only a build shows that the generator reads this file.
    (own_workloads / "late_import.py").touch()
    generator = own_workloads / "scale.py"
    generator.write_text(generator.read_text().replace("x = hl.Var", "import late_import; x = hl.Var"))
    np.save(own_workloads / "data.npy", np.arange(4096, dtype=np.uint8))
    settings = {"folder": own_workloads, "files": ("extra.txt",)}
    jobs = [hexrig.Job("traveller.py", {"data": "data.npy", "label": label}, **settings) for label in range(12)]
    labels, workers, listeners = [], set(), listening()

    def on_outcome(state, job, outcome):
        assert listening() == listeners
        labels.append(outcome.result.params["label"])
        workers.add(outcome.result.device_facts["worker"].rpartition(":")[2])
        if len(workers) == 2:
            # The other worker is in the middle of a job.
            next(w for w in cluster.workers if not outcome.result.device_facts["worker"].endswith(f":{w.pid}")).kill()
            workers.add("killed")

    with running_cluster(tmp_path, workers=2) as cluster:
        results = hexrig.bench(jobs, scheduler=cluster.address, on_outcome=on_outcome).results
    assert "killed" in workers
    assert sorted(labels) == list(range(12))
    for result in results:
        assert (result.status, result.workload, result.params["data"]) == ("passed", "traveller.py", "data.npy")
        assert result.metrics == {"extra": 42}
        assert sum("/sent-" in note for note in result.notes) == 3


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_search_runs_over_tls(workloads, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(make.split(), check=True, capture_output=True)
    tls = ["--tls-ca-file", tmp_path / "cert", "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key"]
    with running_cluster(tmp_path, workers=1, options=tls) as cluster:
        search = ["tune", workloads / "scale.py", "fault=none,wrong,compile", "--scheduler", cluster.address]
        done = cli.hexrig(*search, *tls, "--json", "all.json")
        without = cli.hexrig(*search)
    assert cluster.address.startswith("tls://127.0.0.1")
    assert done.returncode == 0, done.stderr
    assert "fault=none" in Path("scale.tuned").read_text()
    assert [result.status for result in hexrig.load_results("all.json")] == ["passed", "failed", "error"]
    assert without.returncode == 2
    assert "Cannot use the scheduler" in without.stderr


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("hexrig.batches.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(hexrig.DeviceError, match="Cannot reach the scheduler"):
            hexrig.bench([hexrig.Job("im2col")], scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(hexrig.UsageError, match="address is empty"):
        hexrig.bench([hexrig.Job("im2col")], scheduler="")
