"""Metrics as functions of the cells' rates. Leading dimensions serve the intervals' draws."""

import numpy as np

from fairshift.criteria import GAP_KEYS, by_rate, ratio, value_range
from fairshift.metrics.people import Mean
from fairshift.metrics.tally import Tally


def count_metrics(rows: np.ndarray, selection: np.ndarray) -> dict[str, np.ndarray]:
    """`selection` is each cell's share of positive decisions, NaN in an empty cell."""
    pooled = performance(rows.sum(0), np.nansum(selection * rows, axis=-2))
    return pooled | gaps(rows, selection) | accuracy_gap(rows, selection)


def performance(rows: np.ndarray, selected: np.ndarray) -> dict[str, np.ndarray]:
    """From the rows and the positive decisions of each label, over all groups."""
    false_positives, true_positives = np.moveaxis(selected, -1, 0)
    negatives, positives = np.moveaxis(rows, -1, 0)
    recalls = ratio(true_positives, positives), ratio(negatives - false_positives, negatives)
    return {
        "accuracy": ratio(true_positives + negatives - false_positives, negatives + positives),
        "balanced_accuracy": (recalls[0] + recalls[1]) / 2,
        "precision": ratio(true_positives, true_positives + false_positives),
        "recall": recalls[0],
        "f1": ratio(2 * true_positives, true_positives + false_positives + positives),
    }


def gaps(rows: np.ndarray, selection: np.ndarray) -> dict[str, np.ndarray]:
    selected = np.nan_to_num(selection) * rows
    widths = {
        criterion: value_range(ratio(by_rate(selected, criterion), by_rate(rows, criterion)))
        for criterion in GAP_KEYS
    }
    summed = {GAP_KEYS[criterion]: width.sum(-1) for criterion, width in widths.items()}
    return summed | {"equalized_odds_max": widths["eo"].max(-1)}


def accuracy_gap(rows: np.ndarray, selection: np.ndarray) -> dict[str, np.ndarray]:
    accuracies = np.where([False, True], selection, 1 - selection)[..., rows > 0]
    if np.count_nonzero(rows.sum(1)) < 2:
        return {"accuracy_gap": np.full(selection.shape[:-2], np.nan)}
    return {"accuracy_gap": abs(accuracies - accuracies.mean(-1, keepdims=True)).sum(-1)}


def score_gaps(mean_scores: np.ndarray) -> dict[str, np.ndarray]:
    widths = value_range(mean_scores.swapaxes(-1, -2))
    return {"mean_distance": widths.sum(-1), "mean_distance_opportunity": widths[..., 1]}


def score_metrics(tally: Tally, over: int | None) -> dict[str, np.ndarray]:
    """How far the scores can be taken for probabilities, in cells pooled `over` an axis or all."""
    positives = (tally.rows * [0, 1]).sum(over)
    return {
        "brier": ratio(tally.squared_errors.sum(over), tally.rows.sum(over)),
        "observed_over_expected": ratio(positives, tally.scores.sum(over)),
    }


def group_fractions(tally: Tally) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each per-group metric as its numerator and denominator, in effective rows."""
    rows, selected, of_cell = tally.rows.sum(1), tally.selected.sum(1), tally.worth()
    cell_rows, cell_selected = tally.rows * of_cell, tally.selected * of_cell
    in_all = rows * tally.worth(None, "people")

    def of_group(part: np.ndarray, whole: np.ndarray, mean: Mean) -> tuple[np.ndarray, np.ndarray]:
        worth = tally.worth(1, mean)
        return part * worth, whole * worth

    return {
        "share": (in_all, np.full(len(in_all), in_all.sum())),
        "base_rate": of_group(tally.rows[:, 1], rows, "positive"),
        "mean_score": of_group(tally.scores.sum(1), rows, "people"),
        "selection_rate": of_group(selected, rows, "selected"),
        "true_positive_rate": (cell_selected[:, 1], cell_rows[:, 1]),
        "false_positive_rate": (cell_selected[:, 0], cell_rows[:, 0]),
        "precision": of_group(tally.selected[:, 1], selected, "precision"),
        "accuracy": of_group(tally.correct.sum(1), rows, "correct"),
    }
