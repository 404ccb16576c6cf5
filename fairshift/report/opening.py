"""The sentences that open the report of a run or an audit."""

from collections.abc import Mapping
from typing import Any

from fairshift.errors import listing
from fairshift.report.wording import GAPS, counted, number, percent, quoted, span

Figures = Mapping[str, Any]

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
    test = metrics["test"]
    paragraphs = [_accuracy(metrics)]
    for gap in gaps:
        sentences = [_rates(test, rate, positive) for rate in _COMPARED_RATES[gap]]
        sentences = sentences if test[gap] is not None else []
        sentences += [_gap(test, gap), _certainty(test, gap), _widest_site(metrics, gap)]
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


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


def _rates(test: Figures, rate: str, positive: str) -> str:
    defined = [(one[rate], name) for name, one in test["groups"].items() if one[rate] is not None]
    if len(defined) < 2:
        return ""
    lowest, highest = (
        f"{percent(value)} of {quoted(name)}" for value, name in (min(defined), max(defined))
    )
    rates = f"{highest} and {lowest}" if len(defined) == 2 else f"between {lowest} and {highest}"
    return _RATE_PHRASES[rate].format(positive=positive, rates=rates)


def _gap(test: Figures, gap: str) -> str:
    name = GAPS[gap].name.lower()
    if test[gap] is None:
        return f"The {name} is undefined: {test['undefined'][gap]}."
    ends = test["intervals"].get(gap)
    return f"The {name} is {number(test[gap])}" + (f" ({span(ends)})." if ends else ".")


def _certainty(test: Figures, gap: str) -> str:
    if not (ends := test["intervals"].get(gap)):
        return ""
    if test["near_constant"]:
        return "A small gap means little for such a model."
    if ends[0] > 0:
        return "That is more than chance would explain."
    return f"These rows can neither show a gap nor rule out one as large as {number(ends[1])}."


def _widest_site(metrics: Mapping[str, Any], gap: str) -> str:
    """Sites' gaps can cancel in the total, so one that is surely wider is named."""
    overall = metrics["test"]["intervals"].get(gap)
    wider = [
        (site[gap], name)
        for name, site in metrics["sites"].items()
        if overall and site["intervals"].get(gap, [0])[0] > overall[1]
    ]
    if not wider:
        return ""
    value, name = max(wider)
    return f"Within the site {quoted(name)} it is wider: {number(value)}."
