import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "resnet50: downloads 100 MB and builds for minutes; run it with -m resnet50")


def pytest_runtest_setup(item):
    if item.get_closest_marker("resnet50") and "resnet50" not in item.config.getoption("markexpr"):
        pytest.skip("ResNet-50 runs only with -m resnet50")
