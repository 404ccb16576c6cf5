"""A model's outputs in a table, read as scores and decisions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairshift.errors import InputError
from fairshift.sites.cohort import Cohort
from fairshift.sites.labels import YES_NO_PAIRS
from fairshift.tables.columns import Column

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Outputs:
    scores: np.ndarray | None
    decisions: np.ndarray
    probabilities: bool
    """Whether there are scores, and all lie from 0 to 1."""
    readings: dict[str, str]
    """How each column was understood."""

    @classmethod
    def of(
        cls,
        score: Column | None,
        prediction: Column | None,
        threshold: float | None,
        cohort: Cohort,
    ) -> Self:
        """The columns cover the cohort's rows. Without decisions of its own, a score is cut."""
        scores, probabilities, readings = None, False, {}
        if score:
            scores, low, high = score.numbers[score.codes], score.numbers.min(), score.numbers.max()
            probabilities = bool(low >= 0 and high <= 1)
            kind = "probabilities" if probabilities else "scores, not probabilities,"
            readings[score.name] = f"{kind} from {low:.4g} to {high:.4g}"
        if prediction:
            positive = _means_positive(prediction, cohort)
            named = " or ".join(prediction.spellings[positive]) or "no value"
            readings[prediction.name] = f"decisions: {named} is positive"
            return cls(scores, positive[prediction.codes], probabilities, readings)

        assert score and scores is not None, "the settings name a score or a prediction"
        if threshold is None and not probabilities:
            raise InputError(
                f"'{score.name}' does not lie from 0 to 1, so it holds no probabilities. Give "
                "--threshold T; a score of T or more is then a positive decision.",
                found=f"Found: {low:.6g} to {high:.6g}.",
            )
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if probabilities and not 0 <= threshold <= 1:
            raise InputError(
                f"--threshold {threshold:g} decides the same for everyone: '{score.name}' lies "
                "from 0 to 1, and 50% reads as 0.5. Give a threshold on that scale."
            )
        readings[score.name] += f"; {threshold:g} or more is a positive decision"
        return cls(scores, scores >= threshold, probabilities, readings)


def _means_positive(prediction: Column, cohort: Cohort) -> np.ndarray:
    """For each distinct decision. They are the label's own values, or a yes and a no."""
    keys = pd.Index(cohort.label.keys_of(list(prediction.spellings)))
    values, labels = set(keys), set(cohort.label.keys)
    strangers = values - labels - set(cohort.positive)
    # Beside a label of many values, 1 and 0 are a yes and a no, as `predict` writes them.
    bits = values == {"0", "1"} and len(labels | set(cohort.positive)) > 2
    if not (strangers or bits):
        return keys.isin(cohort.positive)
    # Where "no" is the positive label, a 1 could stand for the positive or for "yes".
    turned = any(cohort.positive == [no] and labels <= {yes, no} for yes, no in YES_NO_PAIRS)
    for yes, no in YES_NO_PAIRS:
        if values <= {yes, no} and not turned:
            return keys.isin([yes])
    if len(strangers) == 1 and labels <= set(cohort.positive):
        return keys.isin(cohort.positive)
    raise InputError(
        f"'{prediction.name}' should hold the values of '{cohort.label.name}'"
        f"{'' if turned else ', or 1 and 0'}. If it holds scores, name it with --score.",
        found=f"Found: {prediction.counted()}.",
    )
