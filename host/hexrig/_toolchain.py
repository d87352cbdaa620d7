"""The toolchain's names that belong to the public API."""

from hexrig_toolchain.cache import cached
from hexrig_toolchain.errors import BuildError, DeviceError, HexrigError, UsageError, WrongOutputError, suggest
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

__all__ = [
    "BuildError",
    "DeviceError",
    "HexrigError",
    "Target",
    "UsageError",
    "WrongOutputError",
    "cached",
    "progress",
    "suggest",
]
