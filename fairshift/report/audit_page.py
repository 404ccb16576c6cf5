"""The page of an audit, or of a rule that was fitted to one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.metrics.verdict import headline
from fairshift.plan import read_yaml
from fairshift.report.rendering import render
from fairshift.report.run_page import run_page
from fairshift.runs.folder import CONFIG


def audit_page(folder: Path, metrics: Mapping[str, Any]) -> str:
    if metrics["kind"] == "audit" and metrics.get("labelled", True):
        return run_page(folder, metrics)
    return render(
        "audit.html",
        title=metrics["kind"].capitalize(),
        metrics=metrics,
        settings=read_yaml(folder / CONFIG),
        headline=metrics["budget"] and headline(metrics["budget"]),
    )
