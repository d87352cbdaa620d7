import pytest
import yaml

import hexrig
from hexrig.runs.prepared import Prepared
from hexrig.timing.cores import load_core

# Small caches keep the probes short.
START = {"l2_kib": 256, "system_cache_kib": 896}
PLANTED = {
    "l2_kib": 128,
    "store_to_load_cycles": 20,
    "l1_miss_cycles": 24,
    "l2_cycles_per_vector": 1.5,
    "ddr_latency_ns": 220,
    "miss_slots": 7,
    "l2fetch_slots": 14,
    "ddr_gb_per_s": 20,
    "system_cache_latency_ns": 80,
    "system_cache_gb_per_s": 28,
    "wake_ns": 5000,
    "task_cycles": 400,
}


def write_core(path, figures, megahertz):
    tables = {"figures": figures, "megahertz": megahertz}
    tables = {name: {key: {"value": value} for key, value in table.items()} for name, table in tables.items()}
    path.write_text(yaml.safe_dump({"name": path.stem, **tables}))
    return path


def test_planted_figures_are_recovered_from_a_devices_times(tmp_path, monkeypatch):
    planted = load_core(write_core(tmp_path / "planted.yaml", START | PLANTED, {"turbo": 1100, "low": 450}))

    def timed_by_the_model(prepared, settings):
        result = hexrig.Result(workload="", device="phone", target="hexagon", status="unchecked")
        if settings.power == "max":
            raise hexrig.DeviceError("The firmware has no such corner.")
        prepared.add_estimate(result, settings, planted)
        result.seconds = [result.estimate.seconds * noise for noise in (0.999, 1, 1.3)]
        return hexrig.Run(result)

    monkeypatch.setattr(Prepared, "run", timed_by_the_model)
    monkeypatch.setattr(type(hexrig.open_device().config), "is_hardware", True)
    done = hexrig.calibrate(tmp_path / "phone.yaml", core=write_core(tmp_path / "start.yaml", START, {}))

    fitted = load_core(tmp_path / "phone.yaml")
    assert fitted.figures == pytest.approx(planted.figures, rel=0.05)
    assert fitted.megahertz == pytest.approx(planted.megahertz, rel=0.005)
    assert done.undecided == ["max"]
    assert max(map(abs, done.errors)) < 0.05


def test_a_simulator_has_no_times(tmp_path):
    with pytest.raises(hexrig.UsageError, match="is a simulator"):
        hexrig.calibrate(tmp_path / "core.yaml")
    assert not list(tmp_path.iterdir())


def test_a_users_file_is_not_replaced(tmp_path):
    (tmp_path / "hexrig.yaml").write_text("devices: {}")
    with pytest.raises(hexrig.UsageError, match="would be lost"):
        hexrig.calibrate(tmp_path / "hexrig.yaml", rehearse="v66")
