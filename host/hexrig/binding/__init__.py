"""Gives every argument of a built pipeline its data, its size and its strides."""
