"""An audit, or a rule that was fitted to one file, in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.report.console import print_figures, print_table, print_warnings, say
from fairshift.report.names import GroupNames


def print_audit(metrics: Mapping[str, Any], settings: Mapping[str, Any], folder: Path) -> None:
    data = metrics["data"]
    label = f"label: {' or '.join(data['positive'])} is positive, {data['negative']} is negative"
    readings = [(settings["label"], label)] * bool(settings["label"])
    print_table(["Column", "Understood as"], [*readings, *data["columns"].items()], left=2)
    print_figures(metrics, GroupNames(settings["sensitive"], metrics["test"]["groups"]))
    if (budget := metrics["budget"]) and budget["summary"] not in metrics["warnings"]:
        say(budget["summary"])
    print_warnings(metrics["warnings"])
    say(f"Saved in {folder}")
