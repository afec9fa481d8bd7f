"""Label formats, splits, the simulator, and the data sets that feed training."""
