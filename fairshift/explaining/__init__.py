"""Which inputs drive a model: over all sites from sums, and for single rows."""
