"""What the server asks, and the sums that sites answer with."""
