"""The sum of two quantised tensors."""
