"""Estimates how long a call would take on a Hexagon core, from its executed packets and their addresses."""
