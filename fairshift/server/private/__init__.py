"""A run with `epsilon`: the server learns from noisy sums, and from nothing else."""
