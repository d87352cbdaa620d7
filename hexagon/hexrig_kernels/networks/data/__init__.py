"""Reads users' files as a model's inputs and labels."""
