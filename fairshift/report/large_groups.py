"""An audit leads with the groups that are large enough to judge, and sets the others apart."""

from collections.abc import Iterable, Mapping
from typing import Any

from fairshift.metrics.figures import Figures
from fairshift.report.gaps import COMPARED_RATES
from fairshift.report.names import GroupNames
from fairshift.report.wording import GAPS, counted, number, several


def among_large(measured: Mapping[str, Any], gaps: Iterable[str]) -> Figures:
    """The `test` figures, where these gaps and their rates leave the small groups out."""
    test, large = measured["test"], _stored(measured, gaps)
    groups = dict(test["groups"])
    for gap, own in large.items():
        for name in own["without"]:
            groups[name] = groups[name] | dict.fromkeys(COMPARED_RATES[gap])
    intervals = test["intervals"] | {gap: own["interval"] for gap, own in large.items()}
    values = {gap: own["value"] for gap, own in large.items()}
    return test | values | {"groups": groups, "intervals": intervals}


def set_apart(measured: Mapping[str, Any], gaps: Iterable[str], names: GroupNames) -> str:
    """Who was left out of which gap, and what it is with them."""
    test = measured["test"]
    by_groups: dict[tuple[str, ...], list[str]] = {}
    for gap, own in _stored(measured, gaps).items():
        with_them = f"the {GAPS[gap].name.lower()} is {number(test[gap])}"
        by_groups.setdefault(tuple(own["without"]), []).append(with_them)
    sentences = []
    for small, figures in by_groups.items():
        sized = [
            f"{names.quoted(one)} ({counted(test['groups'][one]['rows'], 'row')})" for one in small
        ]
        them = "them" if small[1:] else "it"
        sentences.append(
            f"Left out as too small to judge: {several(sized, 4)}. With {them} {several(figures)}."
        )
    return " ".join(sentences)


def _stored(measured: Mapping[str, Any], gaps: Iterable[str]) -> dict[str, Any]:
    """Format 1 has none."""
    large = measured.get("large_groups", {})
    return {gap: large[gap] for gap in gaps if gap in large}
