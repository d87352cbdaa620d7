"""The generator behind the networks' own kernels, and the kernels that are large or serve several operators."""
