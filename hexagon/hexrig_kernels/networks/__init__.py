"""Whole networks: a model is read into a graph, rewritten by passes, lowered to kernels and checked."""
