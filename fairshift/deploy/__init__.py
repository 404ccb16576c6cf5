"""A real federation: its keys, its services, and runs submitted to it."""
