"""Halide traces: reading them, dumping them as files, capturing them and comparing them."""
