"""An audit, or a rule that was fitted to one file, in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.metrics.figures import Figures
from fairshift.report import console
from fairshift.report.audit_verdict import AuditVerdict
from fairshift.report.commands import Commands
from fairshift.report.console import print_each, print_table, say
from fairshift.report.drift import Drift
from fairshift.report.large_groups import among_large, set_apart
from fairshift.report.names import GroupNames
from fairshift.report.standings import standings
from fairshift.report.wording import FIGURES, number, span

_WITHOUT_LABELS = {"rows", "groups", "intervals", "undefined", "near_constant"} | {
    "selection_rate",
    "demographic_parity_gap",
    "impact_ratio",
}


def print_audit(metrics: Mapping[str, Any], settings: Mapping[str, Any], folder: Path) -> None:
    """The verdict comes last, where the eye falls."""
    names = GroupNames(settings["sensitive"], metrics["test"]["groups"])
    verdict = AuditVerdict(metrics, names, Commands.of(folder, metrics, settings))
    _print_readings(metrics["data"], settings["label"])
    _print_figures(verdict)
    for column, measured in metrics["attributes"].items():
        _print_attribute(verdict, column, measured)
    _print_pairs(metrics, names)
    if verdict.drift:
        _print_drift(verdict.drift)
    summary = metrics["budget"]["summary"] if metrics["budget"] else ""
    console.print_warnings(names.within(text) for text in metrics["warnings"] if text != summary)
    say(names.within(summary) or verdict.usefulness())
    for box in reversed(verdict.boxes().values()):
        console.print_box(box)
    say(f"Saved in {folder}")


def _print_readings(data: Mapping[str, Any], label: str | None) -> None:
    values = f"label: {' or '.join(data['positive'])} is positive, {data['negative']} is negative"
    if readings := [*([(label, values)] if label else []), *data["columns"].items()]:
        print_table(["Column", "Understood as"], readings, left=2)


def _print_figures(verdict: AuditVerdict) -> None:
    metrics = verdict.metrics
    test = among_large(metrics["test"]) | {"groups": metrics["test"]["groups"]}
    sites = {name: _known(verdict, among_large(site)) for name, site in metrics["sites"].items()}
    console.print_figures({**metrics, "test": _known(verdict, test), "sites": sites}, verdict.names)
    if apart := set_apart(metrics["test"], FIGURES, verdict.names):
        say(f"{apart}\n")
    elif any(site.get("large_groups") for site in metrics["sites"].values()):
        say("A site's gaps leave out the groups that are too small there.\n")


def _print_attribute(verdict: AuditVerdict, column: str, measured: Figures) -> None:
    groups, leading = (
        _known(verdict, measured)["groups"],
        among_large(measured, verdict.figures),
    )
    names = GroupNames([column], groups)
    figures = (
        f"{FIGURES[key].name.lower()} {number(leading[key])}"
        + (f" ({span(ends)})" if (ends := leading["intervals"].get(key)) else "")
        for key in verdict.figures
    )
    apart = set_apart(measured, verdict.figures, names)
    say(f"By {column} alone: {', '.join(figures)}. {apart}".strip())
    print_each(column, groups, console.PER_GROUP)


def _print_pairs(metrics: Mapping[str, Any], names: GroupNames) -> None:
    if not (limit := standings(metrics)) or len(metrics["test"]["groups"]) < 3:
        return
    found = metrics["budget"].get("breaches", {})
    headings = {"pairs": "Pairs that miss the limit", "small": "Too small to judge, and the other"}
    for key, heading in headings.items():
        rows = []
        for pair in found.get(key, ()):
            measured = limit.measured(pair)
            ends = span(measured["intervals"].get("value", ()))
            rows.append([" and ".join(map(names, pair["groups"])), number(measured["value"]), ends])
        if rows:
            print_table([heading, FIGURES[limit.budget.figure].name, "95% interval"], rows)


def _print_drift(drift: Drift) -> None:
    rows = (
        [line.name, line.finding, line.before, line.now]
        for lines in drift.parts().values()
        for line in lines
    )
    print_table([f"Since {drift.since}", "Finding", "Before", "Now"], rows, left=2)
    for note in drift.stored["notes"]:
        say(note)


def _known(verdict: AuditVerdict, figures: Figures) -> Figures:
    """Without labels, most columns would hold nothing."""
    if verdict.labelled:
        return figures
    kept = {key: value for key, value in figures.items() if key in _WITHOUT_LABELS}
    if "groups" in kept:
        kept["groups"] = {name: _known(verdict, one) for name, one in kept["groups"].items()}
    return kept
