"""The plain data that every other part passes around: workloads, layouts, power modes and results."""
