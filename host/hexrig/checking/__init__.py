"""Works out what the outputs should be, and judges those of a run."""
