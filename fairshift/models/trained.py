"""What training returns."""

import numpy as np

from fairshift.encoding.inputs import Encoding
from fairshift.encoding.profiles import InputProfile
from fairshift.models.rule import Rule
from fairshift.packing import Arrays, Record

FEWEST_BINS, MOST_BINS = 4, 40
WIDTH = 3.5
"""A histogram of logits covers this many of their standard deviations on each side."""


class NoisyProfile(Record):
    """What a private run has learnt of its rows on the way. Using it again costs no privacy."""

    encoding: Encoding
    effects: Arrays
    """The model in the form in which sites score it."""
    counts: np.ndarray
    """Training rows by (group, label)."""
    logit_mean: float
    logit_std: float
    outside_range: list[str]
    """The numbers that seem to lie outside the schema's range."""
    inputs: list[InputProfile] = []
    listed: np.ndarray | None = None
    """The logits of given scores, if the schema lists a few."""

    def edges(self, rows: float) -> np.ndarray:
        """Of as many bins of logits as the rows can fill, counted in units of their noise."""
        if self.listed is not None:
            return np.r_[-2 * WIDTH, (self.listed[1:] + self.listed[:-1]) / 2, 2 * WIDTH]
        bins = int(np.clip(np.sqrt(rows), FEWEST_BINS, MOST_BINS))
        inner = np.linspace(-WIDTH, WIDTH, bins + 1)[1:-1]
        return self.logit_mean + self.logit_std * np.r_[-2 * WIDTH, inner, 2 * WIDTH]


class Trained(Record):
    """The scorer that one fit returns."""

    weights: Arrays = {}
    chosen: int = 0
    """Its round or epoch."""
    thresholds: np.ndarray | None = None
    """One for each training group, if the method sets its own."""
    threshold: float | None = None
    """That for everyone, if the method has moved it to fill a capacity."""
    profile: NoisyProfile | None = None

    model_config = Record.model_config | {"extra": "ignore"}  # Format 2 has an empty `ruling`.

    def rule(self, threshold: float) -> Rule:
        """How it decides if no rule is fitted after it."""
        cuts = [] if self.thresholds is None else self.thresholds.clip(-1, 2).tolist()
        return Rule(threshold=threshold if self.threshold is None else self.threshold, cuts=cuts)
