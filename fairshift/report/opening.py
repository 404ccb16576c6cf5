"""The sentences that open the report of a run or an audit."""

from collections.abc import Mapping
from typing import Any

from fairshift.errors import listing
from fairshift.metrics.figures import Figures
from fairshift.report.wording import GAPS, counted, number, percent, quoted, span

_COMPARED_RATES = {
    "demographic_parity_gap": ["selection_rate"],
    "equal_opportunity_gap": ["true_positive_rate"],
    "equalized_odds_gap": ["true_positive_rate", "false_positive_rate"],
}
_RATE_PHRASES = {
    "selection_rate": "It predicts {positive} for {rates}.",
    "true_positive_rate": "Where the truth is {positive}, it says so for {rates}.",
    "false_positive_rate": "Where it is not, it wrongly says so for {rates}.",
}


def opening(metrics: Mapping[str, Any], gaps: list[str], positive: str) -> list[str]:
    """A paragraph on accuracy, and one on each of these gaps."""
    return [_accuracy(metrics), *(_fairness(metrics, gap, positive) for gap in gaps)]


def _accuracy(metrics: Mapping[str, Any]) -> str:
    test = metrics["test"]
    rows = counted(test["rows"], "test row" if metrics["kind"] == "run" else "row")
    if test["accuracy"] is None:
        return f"Accuracy is undefined: {test['undefined']['accuracy']}."
    if held_out := metrics.get("held_out"):
        rows += f" from {listing(map(quoted, held_out), 5)}, where it never trained"
    if folds := metrics.get("folds"):
        rows = f"{counted(test['rows'], 'row')}, in {folds}-fold cross-validation"
    text = f"The model is right on {percent(test['accuracy'])} of {rows}"
    if ends := test["intervals"].get("accuracy"):
        text += f" (95% interval {percent(ends[0])} to {percent(ends[1])})"
    if test["near_constant"]:
        return f"{text}, but it decides almost the same for everyone, so it is of little use."
    if (balanced := test["balanced_accuracy"]) is None:
        return f"{text}."
    return f"{text}. Its balanced accuracy is {percent(balanced)}, where guessing gets 50%."


def _fairness(metrics: Mapping[str, Any], gap: str, positive: str) -> str:
    test, name = metrics["test"], GAPS[gap].name.lower()
    if test[gap] is None:
        return f"The {name} is undefined: {test['undefined'][gap]}."
    sentences = [_rates(test, rate, positive) for rate in _COMPARED_RATES[gap]]
    ends = test["intervals"][gap]
    sentences.append(f"The {name} is {number(test[gap])} ({span(ends)}).")
    if test["near_constant"]:
        sentences.append("A small gap means little for such a model.")
    elif ends[0] > 0:
        sentences.append("That is more than chance would explain.")
    else:
        sentences.append(
            f"These rows neither prove a gap nor rule out one as large as {number(ends[1])}."
        )
    return " ".join(sentences + _small_ends(test, gap) + _widest_site(metrics, gap))


def _rates(test: Figures, rate: str, positive: str) -> str:
    lowest, *between, highest = (
        f"{percent(test['groups'][name][rate])} of {quoted(name)}" for name in _ranked(test, rate)
    )
    rates = f"between {lowest} and {highest}" if between else f"{highest} and {lowest}"
    return _RATE_PHRASES[rate].format(positive=positive, rates=rates)


def _ranked(test: Figures, rate: str) -> list[str]:
    """The groups where a rate is defined, from its lowest to its highest."""
    rates = {name: one[rate] for name, one in test["groups"].items() if one[rate] is not None}
    return sorted(rates, key=rates.__getitem__)


def _small_ends(test: Figures, gap: str) -> list[str]:
    ends = {_ranked(test, rate)[end] for rate in _COMPARED_RATES[gap] for end in (0, -1)}
    small = [
        f"{quoted(name)} ({counted(test['groups'][name]['rows'], 'row')})"
        for name in test["small_groups"]
        if name in ends
    ]
    return [f"It involves {listing(small)}, with too few rows to judge."] if small else []


def _widest_site(metrics: Mapping[str, Any], gap: str) -> list[str]:
    """Sites' gaps can cancel in the total, so one that is clearly wider is named."""
    wider = [
        (site[gap], name)
        for name, site in metrics["sites"].items()
        if site["intervals"].get(gap, [0])[0] > metrics["test"]["intervals"][gap][1]
        and not site["small_groups"]
    ]
    if not wider:
        return []
    value, name = max(wider)
    return [f"Within the site {quoted(name)} the gap is wider: {number(value)}."]
