"""95% intervals from a tally alone. Each is an array of (low, high), NaN where undefined."""

import numpy as np

from fairshift.criteria import GAP_KEYS, impact_ratio, ratio, spread
from fairshift.metrics import rates
from fairshift.metrics.histograms import placements
from fairshift.metrics.tally import CENTRES, Tally

DRAWS = 2000
Z = 1.959963984540054


def overall(tally: Tally) -> dict[str, np.ndarray]:
    """A gap is a seminorm of the cells' rates, so |estimate - truth| <= gap(their errors).

    The interval is therefore the estimate plus or minus the 95th percentile of the gap of drawn,
    signed errors. Unlike a percentile bootstrap of the gap, it covers a true gap of 0.
    """
    random = np.random.default_rng(0)
    rows, selection = tally.rows, ratio(tally.selected, tally.rows)
    of_cell, of_group, of_all = tally.worth(), tally.worth(1), tally.worth(None)
    errors = _drawn_errors(random, tally.selected * of_cell, rows * of_cell)
    estimates = rates.count_figures(rows, selection)
    # The accuracy of a cell with label 0 is 1 - selection, so errors are centred on a half.
    reaches = rates.gaps(rows, errors) | rates.accuracy_gap(rows, errors + 0.5)
    # A selection rate also varies with the group's mix of labels, which the cells hold fixed.
    by_group = _drawn_errors(random, tally.selected.sum(1) * of_group, rows.sum(1) * of_group)
    reaches[GAP_KEYS["dp"]] = spread(by_group)
    found = {
        "accuracy": wilson(tally.correct.sum() * of_all, rows.sum() * of_all),
        "selection_rate": wilson(tally.selected.sum() * of_all, rows.sum() * of_all),
        "observed_over_expected": _observed_over_expected(tally, None),
    }
    if tally.histogram is not None:
        means = ratio(tally.scores, rows)
        estimates |= rates.score_gaps(means)
        error = _mean_score_error(tally.histogram * of_cell[..., None])
        reaches |= rates.score_gaps(random.standard_normal(errors.shape) * error)
        found["auroc"] = for_auroc(tally.histogram.sum(0) * tally.worth(0)[:, None])
    for name, reach in reaches.items():
        ends = estimates[name] + np.quantile(reach, 0.95) * np.array([-1, 1])
        found[name] = ends.clip(0, _ceiling(name, len(rows)))
    outcomes = np.stack([rows - tally.selected, tally.selected]).sum(1)
    drawn = random.gamma(outcomes * tally.worth(0) + 0.5, size=(DRAWS, 2, 2)) / tally.worth(0)
    for name, values in rates.performance(drawn.sum(1), drawn[:, 1]).items():
        low, high = np.quantile(values, [0.025, 0.975])
        ends = np.array([np.minimum(low, estimates[name]), np.maximum(high, estimates[name])])
        found.setdefault(name, ends)
    return found


def for_groups(tally: Tally) -> dict[str, np.ndarray]:
    fractions = rates.group_fractions(tally)
    found = {name: wilson(*counts) for name, counts in fractions.items() if name != "mean_score"}
    return found | {"observed_over_expected": _observed_over_expected(tally, 1)}


def for_impact_ratio(favoured: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Its logarithm is a gap, that of the rates' logarithms, and is treated like the others."""
    padded, noise = _drawn_log_errors(favoured, rows)
    reach = np.quantile(spread(noise), 0.95)
    low, high = impact_ratio(padded) * np.exp([-reach, reach])
    estimate = impact_ratio(ratio(favoured, rows))
    return np.array([np.minimum(low, estimate), np.clip(high, estimate, 1)])


def for_group_ratios(favoured: np.ndarray, rows: np.ndarray, reference: int) -> np.ndarray:
    """Of each group's rate over that of one named group. Two groups share the overall draws."""
    padded, noise = _drawn_log_errors(favoured, rows)
    reach = np.quantile(abs(noise - noise[:, [reference]]), 0.95, axis=0)
    low, high = padded / padded[reference] * np.exp([-reach, reach])
    rates = ratio(favoured, rows)
    estimates = ratio(rates, rates[reference])
    return np.column_stack([np.minimum(low, estimates), np.maximum(high, estimates)])


def _drawn_log_errors(favoured: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rates, with half an imagined row, and errors of their logarithms."""
    padded = ratio(favoured + 0.5, np.where(rows > 0, rows + 0.5, 0))
    errors = np.sqrt(ratio(1 - padded, favoured + 0.5) + ratio(0.25, rows**2))
    return padded, np.random.default_rng(0).standard_normal((DRAWS, len(rows))) * errors


def wilson(successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    centre = successes + Z**2 / 2
    reach = Z * np.sqrt(ratio(successes * (trials - successes), trials) + Z**2 / 4)
    ends: np.ndarray = np.stack([centre - reach, centre + reach], -1) / (trials + Z**2)[..., None]
    return ends.clip(0, 1)


def _observed_over_expected(tally: Tally, over: int | None) -> np.ndarray:
    """The interval of the observed share, over the mean score."""
    rows, worth = tally.rows.sum(over), tally.worth(over)
    observed = wilson((tally.rows * [0, 1]).sum(over) * worth, rows * worth)
    return ratio(observed, ratio(tally.scores.sum(over), rows)[..., None])


def _drawn_errors(random: np.random.Generator, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Errors of part / whole. Agresti and Coull's four imagined rows keep small cells honest."""
    rate = (part + 2) / (whole + 4)
    return random.standard_normal((DRAWS, *whole.shape)) * np.sqrt(ratio(rate * (1 - rate), whole))


def _ceiling(gap: str, groups: int) -> int:
    return {"accuracy_gap": groups, "equalized_odds_gap": 2, "mean_distance": 2}.get(gap, 1)


def _mean_score_error(histogram: np.ndarray) -> np.ndarray:
    """One imagined row of the largest variance keeps a tiny cell from looking certain."""
    rows = histogram.sum(-1)
    deviations = histogram @ CENTRES**2 - ratio((histogram @ CENTRES) ** 2, rows)
    return ratio(np.sqrt(deviations + 0.25), rows)


def for_auroc(by_label: np.ndarray) -> np.ndarray:
    """From effective rows by (label, bin). DeLong's variance, with the same imagined row."""
    negatives, positives = by_label
    beaten, beaten_by = placements(negatives), 1 - placements(positives)
    area = ratio(positives @ beaten, positives.sum())
    variance = ratio(positives @ (beaten - area) ** 2 + 0.25, float(positives.sum()) ** 2)
    variance += ratio(negatives @ (beaten_by - area) ** 2 + 0.25, float(negatives.sum()) ** 2)
    ends: np.ndarray = area + Z * np.sqrt(variance) * np.array([-1, 1])
    return ends.clip(0, 1)
