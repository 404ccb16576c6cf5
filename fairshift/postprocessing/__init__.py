"""Post-processing: decision rules, which turn scores into decisions and are fitted from sums."""
