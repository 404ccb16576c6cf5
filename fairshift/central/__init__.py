"""Methods that see the pooled rows of every source site: FATDM and its baselines."""
