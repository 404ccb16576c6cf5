"""The figures of a run, for the scores or decisions of any model. Needs no torch."""
