"""Runs a user's generator, in Python or C++, and compiles the pipeline that it makes."""

from hexrig_toolchain.generators.building import describe, generate, halide_key, identify, serialise
from hexrig_toolchain.generators.generator import SUFFIXES, Generator

__all__ = ["SUFFIXES", "Generator", "describe", "generate", "halide_key", "identify", "serialise"]
