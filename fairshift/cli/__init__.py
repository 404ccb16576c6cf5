"""Thin commands over the Python API. Heavy imports wait until the arguments are sound."""
