"""Sums over sites: plain, by secure aggregation, and with differential privacy."""
