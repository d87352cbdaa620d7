"""paramiko without `invoke`, which takes a third of its import time and reads stdin, all for `Match exec`."""

import logging
import subprocess
import sys
from types import SimpleNamespace

if "invoke" in sys.modules:
    import paramiko
else:
    sys.modules["invoke"] = None  # type: ignore[assignment]
    try:
        import paramiko
    finally:
        del sys.modules["invoke"]


def _match_exec(command: str, **_: object) -> SimpleNamespace:
    status = subprocess.call(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return SimpleNamespace(ok=status == 0)


paramiko.config.invoke = SimpleNamespace(run=_match_exec)  # type: ignore[attr-defined]
# Its thread logs a traceback for every fault that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

__all__ = ["paramiko"]
