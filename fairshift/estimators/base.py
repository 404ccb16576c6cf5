"""What the two estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from fairshift.estimators.arguments import ArrayLike

_ROLES = {"sensitive_features": True, "sites": True}


class GroupAwareClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier whose methods take groups and sites, and ask routers for them."""

    __metadata_request__fit = _ROLES
    __metadata_request__predict = _ROLES
    __metadata_request__score = _ROLES

    def predict(
        self, X: ArrayLike, sensitive_features: ArrayLike = None, sites: ArrayLike = None
    ) -> np.ndarray:
        raise NotImplementedError

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike = None,
        sensitive_features: ArrayLike = None,
        sites: ArrayLike = None,
    ) -> float:
        """The accuracy of `predict`, which gets the groups and the sites."""
        predicted = self.predict(X, sensitive_features=sensitive_features, sites=sites)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
