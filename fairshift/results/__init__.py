"""The last stage: from what was measured to metrics, a verdict and warnings, all as data."""
