"""An audit, or a rule that was fitted to one file, in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.report.console import print_metrics, print_table


def print_audit(metrics: Mapping[str, Any], settings: Mapping[str, Any], folder: Path) -> None:
    data = metrics["data"]
    label = f"label: {' or '.join(data['positive'])} is positive, {data['negative']} is negative"
    readings = [(settings["label"], label)] * bool(settings["label"])
    print_table(["Column", "Understood as"], [*readings, *data["columns"].items()], left=2)
    print_metrics(metrics, folder)
