"""The form that every model takes: layers over named tensors, and what an operator must provide."""
