"""The pytest plugin. Every pytest run imports this file, so the rest of hexrig loads only when a fixture is used."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hexrig.devices.device import Device
    from hexrig.runs.sweeps import Sweep
    from hexrig.testing.fixtures import TestRunner

_RUNNER = pytest.StashKey["TestRunner"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the --hexrig-* options to pytest."""
    add = parser.getgroup("hexrig").addoption
    add("--hexrig-device", default="sim", metavar="NAME", help="Where workloads run. Default: sim.")
    add("--hexrig-config", metavar="FILE", help="The device file.")
    add("--hexrig-target", metavar="TARGET[,...]", help="Run these targets, and no others.")
    add("--hexrig-power", metavar="MODE", help="The power mode. Default: the device's.")
    add("--hexrig-core", metavar="CORE", help="Estimate every run on this core. Default: v73, for time budgets.")
    add("--hexrig-json", metavar="FILE", help="Write every run to a results file.")


def pytest_configure(config: pytest.Config) -> None:
    """Register the `hexrig_targets` marker, and refuse bad options before any test runs."""
    config.addinivalue_line("markers", "hexrig_targets(*targets): run the test once for each of these targets")
    if asked := _asked_targets(config):
        from hexrig.testing.fixtures import check_targets

        check_targets(asked)
    if not hasattr(config, "workerinput"):
        if (name := config.getoption("hexrig_json")) and not config.getoption("collectonly"):
            from hexrig.testing.fixtures import check_results_file

            check_results_file(config.invocation_params.dir / name)
        config.pluginmanager.register(_Figures(config), "hexrig-figures")


def _asked_targets(config: pytest.Config) -> list[str]:
    return [word.strip().lower() for word in (config.getoption("hexrig_target") or "").split(",") if word.strip()]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Repeat a test for each target that its marker or --hexrig-target names."""
    if "hexrig_target" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("hexrig_targets")
        by_hand = any(
            "hexrig_target" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize") if mark.args
        )
        if not by_hand and (targets := marker.args if marker else _asked_targets(metafunc.config)):
            metafunc.parametrize("hexrig_target", targets)


@pytest.fixture
def hexrig_target() -> str:
    """The test's target: each one of its `hexrig_targets` marker or of --hexrig-target, and otherwise hexagon."""
    return "hexagon"


@pytest.fixture(scope="session")
def hexrig_device(pytestconfig: pytest.Config) -> Iterator["Device"]:
    """The device that --hexrig-device names, connected once for all tests."""
    from hexrig.testing.fixtures import connect, failing_plainly

    config = pytestconfig.getoption("hexrig_config")
    with failing_plainly():
        device = connect(
            pytestconfig.getoption("hexrig_device"), config and pytestconfig.invocation_params.dir / config
        )
    with device:
        yield device


@pytest.fixture
def hexrig_run(request: pytest.FixtureRequest, hexrig_device: "Device", hexrig_target: str) -> "TestRunner":
    """hexrig_run(workload, arguments, max_packets=None, max_seconds=None, check=True, **options) runs and validates.

    It returns the Run, with `.outputs` and `.result.packets`. Wrong output fails the test.
    """
    from hexrig.testing.fixtures import TestRunner

    if (asked := _asked_targets(request.config)) and hexrig_target.lower() not in asked:
        pytest.skip(f"--hexrig-target leaves out {hexrig_target}")
    power, core = map(request.config.getoption, ("hexrig_power", "hexrig_core"))
    runner = TestRunner(request.node, hexrig_device, hexrig_target, power, core)
    request.node.stash[_RUNNER] = runner
    return runner


@pytest.fixture
def hexrig_sweep(hexrig_run: "TestRunner") -> "Callable[..., Sweep]":
    """hexrig_sweep(workload, arguments, strides=True, origins=True, check=True, **options) tries awkward sizes.

    It returns the Sweep, with `.passed` and `.skipped`. A failure fails the test, with its smallest case.
    """
    return hexrig_run.sweep


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Attach a test's runs to its report, which carries them to the summary, also from a worker process."""
    report = yield
    if runner := item.stash.get(_RUNNER, None):
        # A report's attributes are what crosses from an xdist worker to the controller.
        vars(report)["hexrig_runs"], runner.records = runner.records, []
    return report


class _Figures:
    """Collects every test's runs, in the process that has the terminal."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runs: list[tuple[str, str, str]] = []  # the test, a line on the run, and its result as JSON

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._runs += [(report.nodeid, line, stored) for line, stored in getattr(report, "hexrig_runs", ())]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._runs:
            terminalreporter.section("hexrig")
            width = max(len(test) for test, _, _ in self._runs)
            for test, line, _ in sorted(self._runs, key=lambda run: run[0]):
                terminalreporter.write_line(f"{test:{width}}  {line}")

    def pytest_sessionfinish(self) -> None:
        if name := self._config.getoption("hexrig_json"):
            from hexrig.testing.fixtures import save_records

            path = Path(self._config.invocation_params.dir, name)
            # An editor collects tests unasked, and a mistyped -k selects none. Neither may empty the last run's file.
            if self._runs or not (path.exists() or self._config.getoption("collectonly")):
                save_records(path, [stored for _, _, stored in self._runs])
