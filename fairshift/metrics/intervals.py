"""95% intervals from a tally alone. Each is an array of (low, high), NaN where undefined.

A noisy tally's allow for its noise as well as for the chance of sampling.
"""

import numpy as np

from fairshift.criteria import GAP_KEYS, PRECISION_GAP, impact_ratio, ratio, value_range
from fairshift.metrics import people, rates
from fairshift.metrics.histograms import placements
from fairshift.metrics.noisy import DRAWS, NoisyTally, around
from fairshift.metrics.tally import CENTRES, Tally

Z = 1.959963984540054
Ends = dict[str, np.ndarray]


def overall(tally: Tally, *, adverse: bool = False) -> Ends:
    if isinstance(tally, NoisyTally):
        return _overall_with_noise(tally, adverse=adverse)
    random = np.random.default_rng(0)
    rows, of_cell, of_group, of_all = tally.rows, tally.worth(), tally.worth(1), tally.worth(None)
    errors = _drawn_errors(random, tally.selected * of_cell, rows * of_cell, tally)
    by_group = _drawn_errors(random, tally.selected.sum(1) * of_group, rows.sum(1) * of_group)
    of_correct, of_positive = tally.worth(None, "correct"), tally.worth(None, "positive")
    estimates = rates.count_metrics(rows, ratio(tally.selected, rows))
    found = _for_rate_gaps(estimates, rows, errors, by_group) | {
        "accuracy": wilson(tally.correct.sum() * of_correct, rows.sum() * of_correct),
        "selection_rate": wilson(tally.selected.sum() * of_all, rows.sum() * of_all),
        "base_rate": wilson(rows[:, 1].sum() * of_positive, rows.sum() * of_positive),
        "observed_over_expected": _observed_over_expected(tally, None),
        "impact_ratio": for_impact_ratio(*favoured(tally, adverse=adverse)),
    }
    if tally.histogram is not None:
        error = _mean_score_error(tally.histogram * tally.worth((), "scores")[..., None])
        reaches = rates.score_gaps(_normal(random, rows.shape, tally) * error)
        found |= _centred(rates.score_gaps(ratio(tally.scores, rows)), reaches, len(rows))
        found["auroc"] = for_auroc(tally.histogram.sum(0) * tally.worth(0, "scores")[:, None])
    outcomes = np.stack([rows - tally.selected, tally.selected]).sum(1)
    drawn = random.gamma(outcomes * tally.worth(0) + 0.5, size=(DRAWS, 2, 2)) / tally.worth(0)
    for name, values in rates.performance(drawn.sum(1), drawn[:, 1]).items():
        found.setdefault(name, around(estimates[name], values))
    selected = tally.selected.sum(0) * tally.worth(None, "precision")
    found["precision"] = wilson(selected[1], selected.sum())
    errors = _drawn_errors(random, *rates.group_fractions(tally)["precision"])
    return found | _for_precision_gap(tally.rates("ppv")[0], errors)


def _for_precision_gap(precisions: np.ndarray, errors: np.ndarray) -> Ends:
    estimate, reaches = value_range(precisions), value_range(errors)
    return _centred({PRECISION_GAP: estimate}, {PRECISION_GAP: reaches}, len(precisions))


def _overall_with_noise(tally: NoisyTally, *, adverse: bool) -> Ends:
    kept = tally.rows.any(1)
    rows = tally.rows[kept]
    selected = tally.selected[kept]
    drawn = tally.plausible_counts()[:, kept]
    by_group, pooled, selection = drawn.sum(2), drawn.sum(1), ratio(selected, rows)
    own, drawn_own = ratio(selected.sum(1), rows.sum(1)), by_group[..., 1] / by_group.sum(-1)
    estimates = rates.count_metrics(rows, selection)
    errors = drawn[..., 1] / drawn.sum(-1) - selection
    found = _for_rate_gaps(estimates, rows, errors, drawn_own - own)
    for name, values in rates.performance(pooled.sum(-1), pooled[..., 1]).items():
        found[name] = around(estimates[name], values)
    share = pooled[..., 1].sum(-1) / pooled.sum((1, 2))
    found["selection_rate"] = around(selected.sum() / rows.sum(), share)
    positive = pooled[:, 1].sum(-1) / pooled.sum((1, 2))
    found["base_rate"] = around(rows[:, 1].sum() / rows.sum(), positive)
    precisions = tally.rates("ppv")[0, kept]
    found |= _for_precision_gap(precisions, drawn[..., 1, 1] / drawn[..., 1].sum(-1) - precisions)
    if adverse:
        own, drawn_own = 1 - own, 1 - drawn_own
    padded = own.clip(0.5 / rows.sum(1))
    return found | {"impact_ratio": _for_ratio(own, padded, np.log(drawn_own / padded))}


def for_groups(tally: Tally, reference: int | None, *, adverse: bool = False) -> Ends:
    """Each as (group, end). The impact ratios are over that of the group at `reference`."""
    fractions = rates.group_fractions(tally)
    if isinstance(tally, NoisyTally):
        drawn = tally.plausible_counts().reshape(-1, 2, 2)
        each = rates.group_fractions(Tally.of_decisions(drawn.sum(-1), drawn[..., 1]))
        values = {name: ratio(*own).reshape(DRAWS, -1) for name, own in each.items()}
        values["share"] /= values["share"].sum(1, keepdims=True)
        found = {name: around(ratio(*own), values[name]).T for name, own in fractions.items()}
    else:
        found = {name: wilson(*own) for name, own in fractions.items() if name != "mean_score"}
        found["observed_over_expected"] = _observed_over_expected(tally, 1)
    if reference is None:
        return found
    counts = favoured(tally, adverse=adverse)
    if isinstance(tally, NoisyTally):
        own, chosen = ratio(*counts), values["selection_rate"]
        chosen = 1 - chosen if adverse else chosen
        ends = around(own / own[reference], chosen / chosen[:, [reference]]).T
    else:
        ends = for_group_ratios(*counts, reference)
    ends[reference] = np.nan
    return found | {"impact_ratio": ends}


def favoured(tally: Tally, *, adverse: bool) -> tuple[np.ndarray, np.ndarray]:
    """By group, the effective rows that get the favourable decision, and all of them."""
    rows, selected = tally.rows.sum(1) * tally.worth(1), tally.selected.sum(1) * tally.worth(1)
    return rows - selected if adverse else selected, rows


def _for_rate_gaps(
    estimates: Ends, rows: np.ndarray, errors: np.ndarray, group_errors: np.ndarray
) -> Ends:
    """From drawn errors of each cell's selection rate, and of each group's."""
    # The accuracy of a cell with label 0 is 1 - selection, so errors are centred on a half.
    reaches = rates.gaps(rows, errors) | rates.accuracy_gap(rows, errors + 0.5)
    # A selection rate also varies with the group's mix of labels, which the cells hold fixed.
    reaches[GAP_KEYS["dp"]] = value_range(group_errors)
    return _centred(estimates, reaches, len(rows))


def _centred(estimates: Ends, reaches: Ends, groups: int) -> Ends:
    """A gap is a seminorm of the cells' rates, so |estimate - truth| <= gap(their errors).

    The interval is therefore the estimate plus or minus the 95th percentile of the gap of drawn,
    signed errors. Unlike a percentile bootstrap of the gap, it covers a true gap of 0.
    """
    ceilings = {"accuracy_gap": groups, GAP_KEYS["eo"]: 2, "mean_distance": 2}
    found = {}
    for name, reach in reaches.items():
        ends = estimates[name] + np.quantile(reach, 0.95) * np.array([-1, 1])
        found[name] = ends.clip(0, ceilings.get(name, 1))
    return found


def for_impact_ratio(favoured: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _for_ratio(ratio(favoured, rows), *_drawn_log_errors(favoured, rows))


def _for_ratio(shares: np.ndarray, padded: np.ndarray, log_errors: np.ndarray) -> np.ndarray:
    """Its logarithm is a gap, that of the rates' logarithms, and is treated like the others."""
    reach, estimate = np.quantile(value_range(log_errors), 0.95), impact_ratio(shares)
    low, high = impact_ratio(padded) * np.exp([-reach, reach])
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
    rows, worth = tally.rows.sum(over), tally.worth(over, "positive")
    observed = wilson((tally.rows * [0, 1]).sum(over) * worth, rows * worth)
    return ratio(observed, ratio(tally.scores.sum(over), rows)[..., None])


def _drawn_errors(
    random: np.random.Generator, part: np.ndarray, whole: np.ndarray, cells: Tally | None = None
) -> np.ndarray:
    """Errors of part / whole. Agresti and Coull's four imagined rows keep small cells honest."""
    rate = (part + 2) / (whole + 4)
    return _normal(random, whole.shape, cells) * np.sqrt(ratio(rate * (1 - rate), whole))


def _normal(random: np.random.Generator, shape: tuple[int, ...], cells: Tally | None) -> np.ndarray:
    """Standard draws. Those for a group's two `cells` go together as far as they share people."""
    draws = random.standard_normal((DRAWS, *shape))
    if cells is not None and cells.people is not None:
        shared = people.correlations(cells.people, cells.outcomes)
        draws[..., 1] = shared * draws[..., 0] + np.sqrt(1 - shared**2) * draws[..., 1]
    return draws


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
