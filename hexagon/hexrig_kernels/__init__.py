"""HVX kernels and networks, written against the public API of hexrig."""
