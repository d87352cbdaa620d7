"""Finds out whether a device works, and adds a new one to the device file."""
