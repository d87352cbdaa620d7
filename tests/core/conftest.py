from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def generators():
    return Path(__file__).parent / "generators"
