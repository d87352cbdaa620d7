"""Copies each window of an image into one pixel."""
