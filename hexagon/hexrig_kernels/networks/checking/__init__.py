"""Decides whether a network's outputs are near enough to those of the float32 reference."""
