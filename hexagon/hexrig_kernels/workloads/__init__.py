"""The shipped workloads: parameters, data and a NumPy reference for each kernel and network."""
