"""Says where the cost of a pipeline is."""
