"""Additive tallies, and every figure that is derived from them."""
