"""Decision rules: a few numbers that turn scores into decisions, fitted from sums."""
