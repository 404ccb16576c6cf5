"""The rounds of a federation, and the ways to reach its sites."""
