"""The toolchain's cache, as part of the public API."""

from hexrig_toolchain.cache import cached

__all__ = ["cached"]
