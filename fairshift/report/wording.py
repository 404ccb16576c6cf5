"""What metrics are called and what they mean, and how numbers and users' names are written."""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from fairshift.errors import listing
from fairshift.postprocessing.worth import FAR
from fairshift.results.verdict import STATUSES, Status

FOUR_FIFTHS = 0.8


class Term(NamedTuple):
    name: str
    meaning: str
    plain: str = ""
    """What a headline calls it, for a reader who does not know the term."""


PERFORMANCE = {
    "accuracy": Term("Accuracy", "The share of decisions that are right."),
    "balanced_accuracy": Term(
        "Balanced accuracy", "The mean of the two labels' accuracies. Guessing gives 0.5."
    ),
    "precision": Term("Precision", "Of those selected, the share who are truly positive."),
    "recall": Term("Recall", "Of those who are truly positive, the share selected."),
    "auroc": Term("AUROC", "How often a positive row outscores a negative. Guessing gives 0.5."),
    "auprc": Term("AUPRC", "Average precision. Guessing gives the share of positive rows."),
    "f1": Term("F1", "The harmonic mean of precision and the true positive rate."),
    "cross_entropy": Term("Cross-entropy", "The mean log loss of the scores. Lower is better."),
    "brier": Term("Brier score", "The mean squared error of the scores. Lower is better."),
    "observed_over_expected": Term(
        "Observed over expected",
        "Positive rows over the sum of the scores. Above 1, the scores run too low.",
    ),
}
GAPS = {
    "demographic_parity_gap": Term(
        "Demographic parity gap", "The gap in selection rates.", "gap in the share selected"
    ),
    "equal_opportunity_gap": Term(
        "Equal opportunity gap", "The gap in true positive rates.", "gap in missed cases"
    ),
    "false_positive_rate_gap": Term(
        "False positive rate gap", "The gap in false positive rates.", "gap in false alarms"
    ),
    "equalized_odds_gap": Term(
        "Equalized odds gap",
        "The gap in true positive rates plus that in false positive rates.",
        "gap in missed cases and false alarms",
    ),
    "equalized_odds_max": Term("Equalized odds, larger part", "The larger of those two gaps."),
    "precision_gap": Term("Precision gap", "The gap in precisions.", "gap in precision"),
    "impact_ratio": Term(
        "Impact ratio",
        "The lowest group's rate of the favourable decision over the highest's. 1 is parity.",
        "impact ratio",
    ),
    "accuracy_gap": Term(
        "Spread of accuracies",
        "How far the accuracy for each group and label lies from the mean of them all, summed. "
        "Published as the accuracy gap.",
    ),
    "mean_distance": Term("Mean distance", "The gap in mean scores, summed over the two labels."),
    "mean_distance_opportunity": Term(
        "Mean distance, positives", "The same, among positive rows alone."
    ),
    "earth_movers_distance": Term(
        "Earth mover's distance",
        "The largest distance between two groups' scores, summed over the two labels.",
    ),
    "earth_movers_distance_opportunity": Term(
        "Earth mover's distance, positives", "The same, among positive rows alone."
    ),
}
METRICS = PERFORMANCE | GAPS
RATES = {
    "selection_rate": Term("Selection rate", "Of all rows, the share predicted positive."),
    "true_positive_rate": Term("True positive rate", "Of positive rows, the share found."),
    "false_positive_rate": Term("False positive rate", "Of negative rows, the share selected."),
    "base_rate": Term("Base rate", "Of all rows, the share truly positive."),
    "precision": Term("Precision", "Of selected rows, the share truly positive."),
    "accuracy": Term("Accuracy", "Of all rows, the share decided rightly."),
}
IN_A_LINE = {
    "accuracy": "The share of decisions that are right.",
    "balanced_accuracy": "Accuracy, if both outcomes were as common. 0.5 is guessing.",
    "auroc": "How well the scores rank people. 0.5 is guessing, and 1 is perfect.",
    "precision": "Of those selected, the share who should be.",
    "recall": "Of those who should be selected, the share who are.",
    "demographic_parity_gap": "How far the groups differ in the share selected. 0 is even.",
    "equal_opportunity_gap": "How far the groups differ in missed cases. 0 is even.",
    "false_positive_rate_gap": "How far the groups differ in false alarms. 0 is even.",
    "equalized_odds_gap": "The gap in missed cases plus that in false alarms. 0 is even.",
    "precision_gap": "How far the groups differ in how often a selection is right. 0 is even.",
    "impact_ratio": "The least favoured group's chance over the most favoured's. 1 is even.",
}
"""What stands under a tile, for a reader who does not know the term."""
WHY_NO_RATE = {
    "true_positive_rate": "no positive rows",
    "false_positive_rate": "no negative rows",
    "precision": "no row selected",
}


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def percent(value: float) -> str:
    """Keeps a rare event from reading as none, and a near certainty as all."""
    return f"{value:.3%}" if 0 < min(value, 1 - value) < 0.001 else f"{value:.1%}"


def exactly(threshold: float) -> str:
    """With all the digits that it takes to repeat the decisions."""
    if abs(threshold) >= FAR:
        return "no one" if threshold > 0 else "everyone"
    return repr(float(threshold)).removesuffix(".0")


def roughly(threshold: float) -> str:
    """To four digits, which near 1 are those of its distance from 1."""
    if abs(threshold) >= FAR:
        return exactly(threshold)
    nines = int(-math.log10(1 - threshold)) if 0.9 < threshold < 1 else 0
    return f"{threshold:.{4 + nines}g}"


def times(epsilon: float) -> str:
    """The factor e^ε."""
    if epsilon > math.log(1e6):
        return "over a million times"
    factor = math.exp(epsilon)
    decimals = 0 if factor >= 10 else 1 if factor >= 1.25 else 1 - math.floor(math.log10(epsilon))
    return f"about {factor:,.{decimals}f} times"


def span(ends: Sequence[float]) -> str:
    return " to ".join(map(number, ends))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return noun.removesuffix("person") + "people" if noun.endswith("person") else f"{noun}s"


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def several(names: Sequence[str], most: int = 6) -> str:
    if not 1 < len(names) <= most:
        return listing(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def statuses(judged: Sequence[Status]) -> str:
    """How the verdicts of several runs fell."""
    counts = [f"{one} in {judged.count(one):,}" for one in STATUSES if one in judged]
    return f"the budget is {several(counts)} of {counted(len(judged), 'run')}"


def quoted(name: str) -> str:
    """A name written right to left is isolated, or it would reorder the numbers beside it."""
    leftward = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in name)
    return f"“\u2068{name}\u2069”" if leftward else f"“{name}”"
