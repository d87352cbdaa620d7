"""Turns a finished graph into calls of kernels, a memory plan and a C driver. It never changes the graph."""
