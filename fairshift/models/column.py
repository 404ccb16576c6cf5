"""A scorer for rows whose scores exist."""

import numpy as np

from fairshift.encoding.inputs import TableFeatures
from fairshift.encoding.rows import Features
from fairshift.packing import Arrays


class ColumnScorer:
    """A row's first feature is its score. Any others are the groups' estimated probabilities."""

    def assign(self, weights: Arrays) -> None:
        """It has none."""

    def scores(self, features: Features, rows: np.ndarray) -> np.ndarray:
        assert isinstance(features, TableFeatures)
        return features.values[rows, 0]

    def memberships(self, features: Features, rows: np.ndarray) -> np.ndarray | None:
        assert isinstance(features, TableFeatures)
        return features.values[rows, 1:] if features.values.shape[1] > 1 else None
