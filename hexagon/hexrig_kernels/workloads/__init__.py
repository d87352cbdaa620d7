"""What the operators' workloads share: their signatures and their test data."""
