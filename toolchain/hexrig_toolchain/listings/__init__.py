"""Reads what Halide writes beside an object: the lowered statement and the assembly."""
