"""Figures that a model's outputs cannot give become null, with the reason."""

from typing import Any

NEED_PROBABILITIES = (
    "cross_entropy",
    "brier",
    "observed_over_expected",
    "mean_distance",
    "mean_distance_opportunity",
    "earth_movers_distance",
    "earth_movers_distance_opportunity",
)
NEED_RANKS = "auroc", "auprc"


def withhold(summary: dict[str, Any], *, ranked: bool) -> None:
    """For outputs that are not probabilities: scores on another scale if `ranked`, or decisions."""
    names = NEED_PROBABILITIES if ranked else NEED_PROBABILITIES + NEED_RANKS
    reason = "the scores are not probabilities" if ranked else "there are decisions, and no scores"
    for figures in (summary["test"], *summary["sites"].values()):
        for name in names:
            figures[name], figures["undefined"][name] = None, reason
            figures["intervals"].pop(name, None)
        for group in figures["groups"].values():
            group |= dict.fromkeys(["mean_score", "brier", "observed_over_expected"])
            group["intervals"].pop("observed_over_expected", None)
    summary["calibration"] = None
    # The distances between sites need only the order of the scores.
    if shift := summary["shift"]:
        shift["mean_distance"] = dict.fromkeys(shift["mean_distance"])
        for pair in shift["pairs"]:
            pair["bound"] = None
