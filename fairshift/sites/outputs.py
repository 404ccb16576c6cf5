"""A model's outputs in a table, read as scores and decisions."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairshift.errors import InputError, pasteable
from fairshift.settings import Roles
from fairshift.sites.cohort import Cohort
from fairshift.sites.labels import YES_NO_PAIRS, positive_keys
from fairshift.tables.columns import Column

DEFAULT_THRESHOLD = 0.5


class Values(NamedTuple):
    """The spellings of the two outcomes."""

    positive: list[str]
    negative: list[str]

    @classmethod
    def of(cls, column: Column, positive_keys: list[str]) -> Self:
        positive = column.keys.isin(positive_keys)
        spellings = column.spellings
        return cls(list(spellings[positive]) or positive_keys, list(spellings[~positive]))


BITS = Values(["1"], ["0"])


@dataclass(frozen=True)
class Outputs:
    scores: np.ndarray | None
    decisions: np.ndarray | None
    """None where a rule is still to make them."""
    values: Values
    readings: dict[str, str]
    """How each column was understood."""
    spelled: Values | None = None
    """The decisions, if they were given."""
    memberships: np.ndarray | None = None
    """The estimated probabilities of the model's first groups, as (row, group)."""

    @classmethod
    def of(
        cls, score: Column | None, prediction: Column | None, settings: Roles, cohort: Cohort
    ) -> Self:
        """The columns cover the cohort's rows."""
        values = Values.of(cohort.label, cohort.positive) if cohort.labelled else BITS
        scores = score.numbers[score.codes] if score else None
        readings = {score.name: score_reading(score.numbers)} if score else {}
        if not prediction:
            return cls(scores, None, values, readings)
        if cohort.labelled:
            positive = means_positive(prediction, cohort.label, cohort.positive)
        else:
            keys = positive_keys(prediction, settings, cuts=())
            positive, values = prediction.keys.isin(keys), Values.of(prediction, keys)
        named = " or ".join(prediction.spellings[positive]) or "no value"
        readings[prediction.name] = f"decisions: {named} is positive"
        spelled = Values(*(list(prediction.spellings[side]) for side in (positive, ~positive)))
        return cls(scores, positive[prediction.codes], values, readings, spelled)


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def score_reading(scores: np.ndarray) -> str:
    kind = "probabilities" if are_probabilities(scores) else "scores, not probabilities,"
    return f"{kind} from {scores.min():.4g} to {scores.max():.4g}"


def decision_threshold(name: str, scores: np.ndarray, given: float | None) -> float:
    probabilities = are_probabilities(scores)
    if given is None and not probabilities:
        raise InputError(
            f"'{name}' does not lie from 0 to 1, so it holds no probabilities. Give "
            "--threshold T and a score of T or more is a positive decision.",
            found=f"Found: {scores.min():.6g} to {scores.max():.6g}.",
        )
    threshold = DEFAULT_THRESHOLD if given is None else given
    if probabilities and not 0 <= threshold <= 1:
        raise InputError(
            f"--threshold {threshold:g} decides the same for everyone: '{name}' lies "
            "from 0 to 1, and 50% reads as 0.5. Give a threshold on that scale."
        )
    return threshold


def means_positive(prediction: Column, label: Column, positive: list[str]) -> np.ndarray:
    """For each distinct decision. They are the label's own values, or a yes and a no."""
    keys = pd.Index(label.keys_of(list(prediction.spellings)))
    values, labels = set(keys), set(label.keys)
    strangers = values - labels - set(positive)
    # Beside a label of many values, 1 and 0 are a yes and a no, as `predict` writes them.
    bits = values == {"0", "1"} and len(labels | set(positive)) > 2
    if not (strangers or bits):
        return keys.isin(positive)
    # Where "no" is the positive label, a 1 could stand for the positive or for "yes".
    turned = any(positive == [no] and labels <= {yes, no} for yes, no in YES_NO_PAIRS)
    for yes, no in YES_NO_PAIRS:
        if values <= {yes, no} and not turned:
            return keys.isin([yes])
    if len(strangers) == 1 and labels <= set(positive):
        return keys.isin(positive)
    raise InputError(
        f"'{prediction.name}' should hold the values of '{label.name}'"
        f"{'' if turned else ', or 1 and 0'}. If it holds scores, name it with "
        f"{pasteable('--score', prediction.name)} in place of --prediction.",
        found=f"Found: {prediction.counted()}.",
    )
