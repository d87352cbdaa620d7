"""Whole networks: one graph form, its ways in, its references and its lowering to Halide."""
