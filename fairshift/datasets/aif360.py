"""AIF360 datasets in and predictions out, without importing AIF360, which is slow to load."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from fairshift.tables.columns import key

WEIGHT = "AIF360 instance weight"
"""The column for a dataset's weights. It is no input, even if the user switches them off."""


def is_dataset(data: object) -> bool:
    return hasattr(data, "protected_attribute_names") and hasattr(data, "favorable_label")


def to_frame(dataset: Any) -> pd.DataFrame:
    # One-hot columns may differ in letter case alone, which would make them one name.
    names, uses = [], Counter[str]()
    for name in dataset.feature_names:
        uses[key(name)] += 1
        names.append(name if uses[key(name)] == 1 else f"{name} ({uses[key(name)]})")
    frame = pd.DataFrame(dataset.features, columns=names)
    extra = dict(
        zip(dataset.protected_attribute_names, dataset.protected_attributes.T, strict=True)
    )
    extra |= {dataset.label_names[0]: dataset.labels[:, 0], WEIGHT: dataset.instance_weights}
    return frame.assign(**extra)


def roles(dataset: Any) -> dict[str, object]:
    """The favourable label counts as positive, and the first protected attribute gives groups."""
    weighted = (dataset.instance_weights != 1).any()
    return ({"shared.weight": WEIGHT} if weighted else {}) | {
        "label": dataset.label_names[0],
        "positive": dataset.favorable_label,
        "sensitive": dataset.protected_attribute_names[0],
    }


def with_predictions(
    dataset: Any, scores: np.ndarray, decisions: np.ndarray, *, positive_is_favourable: bool
) -> Any:
    """A copy whose labels are the decisions, and whose scores are those of the favourable label."""
    predicted = dataset.copy()
    favoured = decisions == positive_is_favourable
    labels = np.where(favoured, dataset.favorable_label, dataset.unfavorable_label)
    predicted.labels = labels.reshape(-1, 1)
    predicted.scores = (scores if positive_is_favourable else 1 - scores).reshape(-1, 1)
    return predicted
