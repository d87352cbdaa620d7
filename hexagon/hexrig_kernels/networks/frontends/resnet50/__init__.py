"""ResNet-50, built from a file of weights."""
