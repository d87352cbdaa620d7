"""Quantised convolution and matrix multiplication. docs/convolution.md explains the design."""
