"""paramiko, without the third of its import time that goes to `invoke`, which only `Match exec` needs."""

import logging
import sys

import lazy_loader

if "invoke" in sys.modules or "paramiko" in sys.modules:
    import paramiko
else:
    sys.modules["invoke"] = None  # type: ignore[assignment]
    try:
        import paramiko
    finally:
        del sys.modules["invoke"]
    paramiko.config.invoke = lazy_loader.load("invoke")  # type: ignore[attr-defined]

# Its thread logs a traceback for every fault that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

__all__ = ["paramiko"]
