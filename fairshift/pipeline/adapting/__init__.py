"""A new rule for scores that exist: a finished run's, or those of a user's own model."""
