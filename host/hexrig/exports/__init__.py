"""Builds a workload for an app."""
