"""Turns a workload's name and its NAME=VALUE arguments into a case that can be built."""
