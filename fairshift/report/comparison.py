"""A comparison's verdict, and what each of its methods does."""

from fairshift.criteria import Budget
from fairshift.report.verdict import Box
from fairshift.report.wording import GAPS, Term, capitalized, number, percent, sentences, several
from fairshift.results.summary import Contender, Summary
from fairshift.results.verdict import STATUSES

_POOLED = "Trains on all the sites' rows in one place"
METHODS = {
    "fedavg": "Each site trains on its own rows, and the models are averaged. It ignores fairness.",
    "fedprox": "As fedavg, and keeps sites that differ from pulling apart. It ignores fairness.",
    "local": "Each site trains alone, and shares nothing.",
    "wfds": "Trains against the gap between the groups, and to withstand small changes of input.",
    "constrained": "Trains under the limit, and needs no one's group to decide.",
    "rule": "Trains as fedavg, and then moves the decisions to meet the limit.",
    "thresholds": "Trains as fedavg, and then gives each group its own threshold.",
    "reweighing": "Weighs the rows so that the group says nothing of the outcome.",
    "fairfed": "As reweighing at each site, and a site counts less if its gap is unusual.",
    "fedfb": "Gives more weight, round by round, to the groups that are served worse.",
    "fed-fatdm": "Trains so that a person would get the same score at another site.",
    "erm": f"{_POOLED}.",
    "dann": f"{_POOLED}, and learns to ignore what tells the sites apart.",
    "cdann": f"{_POOLED}, and learns to ignore what tells the sites apart within an outcome.",
    "g2dm": f"{_POOLED}, and learns to ignore what tells any one site from the rest.",
    "coral": f"{_POOLED}, and makes the sites look alike to the model.",
    "groupdro": f"{_POOLED}, with most weight on the site that is served worst.",
    "irm": f"{_POOLED}, and seeks a model that is best at every site.",
    "fatdm": f"{_POOLED}, so that a person would get the same score at another site.",
    "fatdm-cyclegan": "As fatdm, and learns how the sites differ for each pair by itself.",
}
TERMS = [
    Term("DP gap", "how far the groups differ in the share selected (demographic parity)."),
    Term("TPR gap", "how far the groups differ in missed cases (equal opportunity)."),
    Term("FPR gap", "how far the groups differ in false alarms."),
    Term("EO gap", "the gap in missed cases plus that in false alarms (equalized odds)."),
    Term("worst site's", "the largest such gap within any one tested site."),
    Term("MD", "mean distance; the gap in the groups' mean scores, summed over the labels."),
    Term("EMD", "earth mover's distance between the groups' scores, summed over the labels."),
    Term("balanced accuracy", "accuracy, if both outcomes were as common. 0.5 is guessing."),
    Term("AUROC", "how well the scores rank people. 0.5 is guessing, and 1 is perfect."),
    Term("AUPR", "average precision; how many of the highest scores are truly positive."),
    Term("CE", "cross-entropy; how far the scores are from the outcomes. Lower is better."),
    Term("MR", "the share of wrong decisions."),
]


def described(summary: Summary) -> dict[str, str]:
    names = [one.method for one in summary.contenders]
    return {name: METHODS.get(name, "A method of your own.") for name in names}


def terms_of(summary: Summary) -> list[Term]:
    """Those that its tables and charts use."""
    tables, curves = summary.tables, summary.curves
    used = [text for table in tables for text in table.columns]
    used += [text for table in tables for row in table.rows for text in row[: table.keys]]
    used += [axis for curve in curves for axis in (curve.x, curve.y)]
    words = f" {' '.join(used).lower()} "
    return [
        term._replace(name=capitalized(term.name))
        for term in TERMS
        if f" {term.name.lower()} " in words
    ]


def comparison_box(summary: Summary) -> Box | None:
    """None for a study, and for a comparison of format 1 or 2."""
    if not (summary.contenders and summary.figure):
        return None
    name, sign = GAPS[summary.figure].plain, -1 if summary.figure == "impact_ratio" else 1
    useful = [one for one in summary.contenders if not one.near_constant and one.gap is not None]
    useful.sort(key=lambda one: sign * (one.gap or 0))
    table = [["Method", capitalized(name), "Accuracy", "Budget"], *map(_row, summary.contenders)]
    flat = [one.method for one in summary.contenders if one.near_constant]
    finding = sentences(
        "Each figure is the mean of a method's runs, on rows that it did not train on.",
        "Small differences may be chance." if summary.contenders[1:] else "",
        f"With {several(flat)}, a model decided almost the same for everyone, which is of no use."
        if flat
        else "",
    )
    if not summary.budget:
        heading = f"The fairest here is {useful[0].method}" if useful else "No model is of use"
        return Box(heading, finding, not useful, table=[row[:-1] for row in table])
    budget = Budget.parse(summary.budget)
    met = [one for one in summary.contenders if set(one.statuses) == {"met"}]
    bound = f"The {name} is to be at {'least' if sign < 0 else 'most'} {budget.limit:g}."
    heading = "No method is shown to meet the budget in every run"
    if met:
        heading = f"Budget met by {several([one.method for one in met])}"
    if met[1:]:
        best = max(met, key=lambda one: one.accuracy or 0)
        bound += f" Of those that meet it, {best.method} is the most accurate."
    return Box(heading, f"{bound} {finding}", not met, table=table)


def _row(one: Contender) -> list[str]:
    """With the worst of its runs' verdicts."""
    worst = max(one.statuses, key=STATUSES.index, default="not aimed at")
    accuracy = number(None) if one.accuracy is None else percent(one.accuracy)
    return [one.method, number(one.gap), accuracy, worst]
