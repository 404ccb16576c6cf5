"""Each row's main reasons: the inputs that moved its score furthest towards its decision."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.errors import InputError
from fairshift.explaining.swaps import BLANK, Scorer, swaps
from fairshift.tables.columns import Column

VALUES_AT_ONCE = 100_000
NOISE = 1e-5
"""A smaller part in the log-odds is rounding, and no reason."""
Reasons = dict[str, np.ndarray | pd.api.extensions.ExtensionArray]


def check_reasons(count: object, encoding: Encoding | None) -> None:
    inputs = len(encoding.names) if encoding else 0
    if not inputs:
        raise InputError(
            "Reasons name the columns that a model reads, and this one reads images or a ready "
            "score. Leave out --reasons."
        )
    if (
        isinstance(count, bool)
        or not isinstance(count, int | np.integer)
        or not 1 <= count <= inputs
    ):
        raise InputError(f"--reasons takes 1 to {inputs}, the model's inputs, and not {count}.")
    limits.enforce(inputs, limits.EXPLAINED_INPUTS, "inputs", "Leave out --reasons.")


def find_reasons(
    score: Scorer,
    encoding: Encoding,
    features: TableFeatures,
    decisions: np.ndarray,
    count: int,
    column: Callable[[str], Column] | None = None,
) -> Reasons:
    """`reason_k` is a column's name, and `reason_k_effect` what it adds to the score.

    With the rows' columns, `reason_k_value` is its value. All are blank where no further input
    points the way of the decision.
    """
    tried = [swap.without_idle_levels() for swap in swaps(encoding)]
    chosen, effects = np.empty((len(features), count), np.int32), np.empty((len(features), count))
    size = max(1, VALUES_AT_ONCE // len(tried))
    for start in range(0, len(features), size):
        rows = np.arange(start, min(start + size, len(features)))
        some = TableFeatures(*features.take(rows))
        scores = score(features, rows)[:, None]
        parts = scores - np.transpose([one.usual_score(one.scores(score, some)) for one in tried])
        towards = np.where(decisions[rows, None], parts, -parts)
        first = np.argsort(-towards, axis=1, kind="stable")[:, :count]
        telling = np.take_along_axis(towards, first, 1) > NOISE * scores * (1 - scores) + 1e-14
        chosen[rows] = np.where(telling, first, -1)
        effects[rows] = np.where(telling, np.take_along_axis(parts, first, 1), np.nan)
    names, columns = pd.array([*encoding.names, None], "str"), Reasons()
    for at in range(count):
        columns[f"reason_{at + 1}"] = names.take(chosen[:, at])
        if column:
            columns[f"reason_{at + 1}_value"] = _values(chosen[:, at], encoding, column)
        columns[f"reason_{at + 1}_effect"] = effects[:, at]
    return columns


def _values(
    chosen: np.ndarray, encoding: Encoding, column: Callable[[str], Column]
) -> pd.api.extensions.ExtensionArray:
    """Of each row's chosen input, as text, and as the model read it."""
    values = np.full(len(chosen), None, object)
    for at in np.unique(chosen[chosen >= 0]):
        rows, own = np.flatnonzero(chosen == at), column(encoding.names[at])
        blank = ~own.is_number if at < len(encoding.numeric) else own.keys == ""
        values[rows] = np.where(blank, BLANK, own.spellings.to_numpy(object))[own.codes[rows]]
    return pd.array(values, "str")
