"""An audit leads with the groups that are large enough to judge, and sets the others apart."""

from collections.abc import Iterable, Mapping
from typing import Any

from fairshift.metrics.figures import Figures
from fairshift.report.gaps import COMPARED_RATES
from fairshift.report.names import GroupNames
from fairshift.report.wording import GAPS, counted, number, several


def among_large(figures: Figures, gaps: Iterable[str] = COMPARED_RATES) -> Figures:
    """The same figures, where these gaps and their rates leave the small groups out."""
    large, groups = _stored(figures, gaps), dict(figures["groups"])
    for gap, own in large.items():
        for name in own["without"]:
            groups[name] = groups[name] | dict.fromkeys(COMPARED_RATES[gap])
    intervals = figures["intervals"] | {gap: own["interval"] for gap, own in large.items()}
    values = {gap: own["value"] for gap, own in large.items()}
    return figures | values | {"groups": groups, "intervals": intervals}


def sites_among_large(metrics: Mapping[str, Any], gap: str) -> dict[str, Figures]:
    """A site can be judged by this gap once its small groups are left out."""
    return {
        name: among_large(site) | ({"small_groups": []} if _stored(site, [gap]) else {})
        for name, site in metrics["sites"].items()
    }


def set_apart(figures: Figures, gaps: Iterable[str], names: GroupNames) -> str:
    """Who was left out, and what the gaps are with them."""
    if not (large := _stored(figures, gaps)):
        return ""
    small = [
        f"{names.quoted(name)} ({counted(group['rows'], 'row')})"
        for name, group in figures["groups"].items()
        if any(name in own["without"] for own in large.values())
    ]
    with_them = [f"the {GAPS[gap].name.lower()} is {number(figures[gap])}" for gap in large]
    return (
        f"Each gap leaves out the groups that are too small for it: {several(small, 4)}. "
        f"With all groups, {several(with_them)}."
    )


def _stored(figures: Figures, gaps: Iterable[str]) -> dict[str, Any]:
    large = figures.get("large_groups", {})
    return {gap: large[gap] for gap in gaps if gap in large}
