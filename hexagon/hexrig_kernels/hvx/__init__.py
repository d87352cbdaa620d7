"""Scheduling techniques for HVX that several operators share."""
