"""Figures that a file cannot give become null, with the reason."""

from collections.abc import Iterable
from typing import Any

from fairshift.metrics.figures import Figures

NEED_PROBABILITIES = (
    "cross_entropy",
    "brier",
    "observed_over_expected",
    "mean_score",
    "mean_distance",
    "mean_distance_opportunity",
    "earth_movers_distance",
    "earth_movers_distance_opportunity",
)
NEED_RANKS = "auroc", "auprc"
NEED_NO_LABELS = (
    "rows",
    "share",
    "selection_rate",
    "mean_score",
    "demographic_parity_gap",
    "impact_ratio",
)


def withhold_for_scores(summary: dict[str, Any], *, ranked: bool) -> None:
    """For outputs that are not probabilities: scores on another scale if `ranked`, or decisions."""
    names = NEED_PROBABILITIES if ranked else NEED_PROBABILITIES + NEED_RANKS
    reason = "the scores are not probabilities" if ranked else "there are decisions, and no scores"
    _withhold(summary, names, reason)
    # The distances between sites need only the order of the scores.
    if shift := summary["shift"]:
        shift["mean_distance"] = dict.fromkeys(shift["mean_distance"])
        for pair in shift["pairs"]:
            pair["bound"] = None


def withhold_for_labels(summary: dict[str, Any]) -> None:
    """For tallies whose labels only stand in. A figure is withheld unless it is known not to
    need them."""
    test = summary["test"]
    numbers = {
        name
        for figures in (test, *test["groups"].values())
        for name, value in figures.items()
        if value is None or isinstance(value, float)
    }
    _withhold(summary, sorted(numbers - set(NEED_NO_LABELS)), "there are no labels")
    summary["shift"] = None
    for figures in (test, *summary["sites"].values()):
        figures["near_constant"] |= figures["selection_rate"] in (0, 1)
        figures["notes"] = _notes(figures)


def _withhold(summary: dict[str, Any], names: Iterable[str], reason: str) -> None:
    summary["calibration"] = None
    for figures in (summary["test"], *summary["sites"].values()):
        groups = list(figures["groups"].values())
        for name in names:
            by_group = name in groups[0]
            overall = name in figures or not by_group
            for one in groups * by_group + [figures] * overall:
                one[name] = None
                one["intervals"].pop(name, None)
            if overall:
                figures["undefined"][name] = reason


def _notes(figures: Figures) -> list[str]:
    constant = ["The model decides almost the same for everyone, so its small gaps mean little."]
    small = [note for note in figures["notes"] if note.startswith("Too small")]
    return constant * bool(figures["near_constant"]) + small
