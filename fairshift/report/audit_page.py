"""The page of an audit, or of a rule that was fitted to one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.metrics.figures import Figures
from fairshift.report import sites
from fairshift.report.audit_verdict import AuditVerdict
from fairshift.report.large_groups import among_large, set_apart
from fairshift.report.names import GroupNames
from fairshift.report.rendering import render
from fairshift.report.run_page import context, impact_axis


def audit_page(folder: Path, metrics: Mapping[str, Any]) -> str:
    values = context(folder, metrics)
    verdict = AuditVerdict(metrics, values["names"], values["commands"])
    leading = {**verdict.opening.metrics, "test": among_large(metrics["test"])}
    values |= {"sites": sites.compare(leading, verdict.opening.gap), "all_sites": leading["test"]}
    if not verdict.labelled:
        values["rate_axes"] = {"selection_rate": values["rate_axes"]["selection_rate"]}
    if breaches := (metrics["budget"] or {}).get("breaches"):
        values["pair_axis"] = values["standings"].axis_for(breaches["pairs"] + breaches["small"])
    ranked = "balanced_accuracy" if metrics["test"].get("auroc") is None else "auroc"
    performance = ["accuracy", ranked] * verdict.labelled
    return render(
        "audit.html",
        **values,
        verdict=verdict,
        boxes=verdict.boxes(),
        tiles=performance[: 4 - len(verdict.figures)] + verdict.figures,
        drift=verdict.drift,
        attributes=[
            _attribute(column, measured, verdict.figures)
            for column, measured in metrics.get("attributes", {}).items()
        ],
    )


def _attribute(column: str, measured: Figures, figures: list[str]) -> dict[str, Any]:
    groups = measured["groups"]
    names = GroupNames([column], groups)
    return {
        "column": column,
        "names": names,
        "test": measured,
        "leading": among_large(measured, figures),
        "apart": set_apart(measured, figures, names),
        "axis": impact_axis(groups),
    }
