"""Takes one workload from its name to its result."""
