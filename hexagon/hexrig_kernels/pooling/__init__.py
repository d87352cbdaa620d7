"""Max and average pooling. Padding takes no part in either."""
