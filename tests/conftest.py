import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"))
settings.load_profile("seeded")

# The tests already use every core, and each process's idle BLAS threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would the programs to which the tests send it.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The test files have imported every large library, and each search for cycles would go through them all."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_user_folders(tmp_path_factory):
    """The user's history and device file stay out of the tests. The build cache is shared, for speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real inputs and peer programs, which is not part of the project."""
    folder = os.environ.get("HEXRIG_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HEXRIG_SHARED does not name the folder of shared inputs")
    return Path(folder).resolve()
