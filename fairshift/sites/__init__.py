"""Giving columns their roles, forming sites, and splitting their rows."""
