"""Hugging Face datasets, and so the partitions of flwr-datasets. Neither package is imported."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

SPLIT = "(split)"
"""The column that keeps the splits of a `DatasetDict` apart."""


def is_dataset(data: object) -> bool:
    return _is_of_the_package(data) and hasattr(data, "features") and hasattr(data, "num_rows")


def is_dataset_dict(data: object) -> bool:
    return _is_of_the_package(data) and isinstance(data, Mapping)


def to_frame(dataset: Any) -> pd.DataFrame:
    """A `ClassLabel` gives its names, and a blank for its -1."""
    frame: pd.DataFrame = dataset.to_pandas()
    for column, feature in dataset.features.items():
        if names := getattr(feature, "names", None):
            frame[column] = pd.Categorical.from_codes(frame[column].fillna(-1).astype(int), names)
    return frame


def joined(splits: Mapping[str, object]) -> pd.DataFrame:
    """The rows of a `DatasetDict`, each with the name of its split."""
    frames = [to_frame(one).assign(**{SPLIT: str(name)}) for name, one in splits.items()]
    return pd.concat(frames, ignore_index=True)


def _is_of_the_package(data: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "datasets" for kind in type(data).__mro__)
