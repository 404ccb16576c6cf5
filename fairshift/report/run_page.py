"""The page of one run. An audit's page shares its sections."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.errors import listing
from fairshift.plan import read_yaml
from fairshift.report import drivers, privacy, shift, sites, training, translations
from fairshift.report.axes import Axis
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.commands import Commands, bare_name
from fairshift.report.frontier import frontier
from fairshift.report.names import GroupNames
from fairshift.report.opening import Opening
from fairshift.report.rendering import render
from fairshift.report.standings import standings
from fairshift.report.verdict import Verdicts
from fairshift.report.wording import RATES, counted
from fairshift.runs.folder import CONFIG, HISTORY, MODEL
from fairshift.storage import read_json

GROUPS_IN_A_CHART = 4
_OF_ONE_FILE = {"audit": "Audit of", "adapt": "A rule for", "repair": "A rule for the scores in"}


def run_page(folder: Path, metrics: Mapping[str, Any]) -> str:
    values = context(folder, metrics)
    verdicts = Verdicts(values["opening"], values["standings"], values["commands"])
    history = training.read_history(folder / HISTORY)
    return render(
        "run.html",
        **values,
        box=verdicts.box(),
        training=training.charts(history, metrics, values["opening"].gap),
        kept=training.kept(metrics, values["settings"]),
        drivers=drivers.describe(metrics),
        unit_axis=Axis.covering([0, 1]),
        privacy=privacy.statement(metrics),
        absences=training.absences(history),
        translations=translations.describe(folder),
    )


def context(folder: Path, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """What the sections need, whichever command made the folder."""
    settings, groups = read_yaml(folder / CONFIG), metrics["test"]["groups"]
    names = GroupNames(settings["sensitive"], groups)
    opening, against_limit = Opening(metrics, names), standings(metrics)
    commands = Commands.of(folder, metrics, settings)
    return {
        "title": _title(metrics, settings),
        "metrics": metrics,
        "test": metrics["test"],
        "budget": metrics.get("budget"),
        "settings": settings,
        "model": read_json(folder / MODEL) if (folder / MODEL).exists() else {},
        "names": names,
        "opening": opening,
        "positive": opening.positive,
        "commands": commands,
        "standings": against_limit,
        "frontier": frontier(metrics, against_limit, commands),
        "rate_axes": {rate: sites.axis_for(groups.values(), rate) for rate in RATES},
        "impact_axis": impact_axis(groups),
        "calibration": _calibration_charts(metrics.get("calibration") or {}, names),
        "sites": sites.compare(metrics, opening.gap),
        "shift": shift.describe(metrics),
    }


def impact_axis(groups: Mapping[str, Any]) -> Axis:
    return Axis.covering([0, 1, *(one.get("impact_ratio") or 0 for one in groups.values())])


def _title(metrics: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    names = listing(map(bare_name, settings["data"]), 3)
    if words := _OF_ONE_FILE.get(metrics["kind"]):
        return f"{words} {names or 'a DataFrame'}"
    return f"{metrics['method']} on {names}"


def _calibration_charts(
    calibration: Mapping[str, list[dict[str, Any]]], shown: GroupNames
) -> list[Chart]:
    """A few groups to a chart, all on one scale."""
    curves = {
        shown(group): [
            Point(band["mean_score"], band["positive_rate"], counted(band["rows"], "row"))
            for band in bands
        ]
        for group, bands in calibration.items()
        if bands
    }
    reach = [max(point.x, point.y) for points in curves.values() for point in points]
    scale, names = Axis.covering([0, *reach]).ticks, list(curves)
    count = math.ceil(len(names) / GROUPS_IN_A_CHART)
    parts = [
        names[at * len(names) // count : (at + 1) * len(names) // count] for at in range(count)
    ]
    return [
        Chart(
            "Outcomes against scores",
            "Mean score",
            "Share truly positive",
            [Series(name, curves[name], style) for style, name in enumerate(part)],
            guides=[Guide("calibrated")],
            x_includes=scale,
            y_includes=scale,
            width=400,
            height=320,
        )
        for part in parts
    ]
