"""Rewrites of a graph. Each takes a graph and returns a new one."""
