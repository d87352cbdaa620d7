"""A pipeline's algorithm as Python data, read from what Halide serialises."""
