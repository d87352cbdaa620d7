"""Reads a linked Hexagon program's packets, and rewrites it to record what one call executes."""
