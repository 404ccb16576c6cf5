"""A scorer for rows whose scores exist."""

import numpy as np

from fairshift.encoding.inputs import TableFeatures
from fairshift.encoding.rows import Features
from fairshift.packing import Arrays
from fairshift.sites.score_scale import ScoreScale


class ColumnScorer:
    """A row's first feature is its score. Any others are the groups' estimated probabilities."""

    def __init__(self, scale: ScoreScale | None = None) -> None:
        self._scale = scale

    def assign(self, weights: Arrays) -> None:
        """It has none."""

    def scores(self, features: Features, rows: np.ndarray) -> np.ndarray:
        assert isinstance(features, TableFeatures)
        scores = features.values[rows, 0]
        return self._scale.to_unit(scores) if self._scale else scores

    def memberships(self, features: Features, rows: np.ndarray) -> np.ndarray | None:
        assert isinstance(features, TableFeatures)
        return features.values[rows, 1:] if features.values.shape[1] > 1 else None
