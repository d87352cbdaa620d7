"""Reads and writes the files that users keep: arrays, images, results and the history."""
