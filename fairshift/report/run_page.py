"""The page of one run or audit."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.criteria import GAP_KEYS
from fairshift.errors import listing
from fairshift.metrics.site_verdicts import site_headline
from fairshift.metrics.verdict import headline
from fairshift.plan import read_yaml
from fairshift.report import shift, sites, training, translations
from fairshift.report.axes import Axis
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.opening import opening
from fairshift.report.rendering import render
from fairshift.report.wording import RATES, counted, quoted
from fairshift.runs.folder import CONFIG, HISTORY, MODEL
from fairshift.storage import read_json

GROUPS_IN_A_CHART = 4


def run_page(folder: Path, metrics: Mapping[str, Any]) -> str:
    settings = read_yaml(folder / CONFIG)
    model = read_json(folder / MODEL) if (folder / MODEL).exists() else {}
    history = training.read_history(folder / HISTORY)
    gaps, groups = _leading_gaps(metrics), metrics["test"]["groups"]
    positive = " or ".join(map(quoted, metrics["data"]["positive"]))
    return render(
        "run.html",
        title=_title(metrics, settings),
        metrics=metrics,
        test=metrics["test"],
        settings=settings,
        model=model,
        positive=positive,
        gaps=gaps,
        site_headline=site_headline,
        headline=metrics.get("budget") and headline(metrics["budget"]),
        opening=opening(metrics, gaps, positive),
        rate_axes={rate: sites.axis_for(groups.values(), rate) for rate in RATES},
        calibration=_calibration_charts(metrics.get("calibration") or {}),
        sites=sites.compare(metrics, gaps[-1]),
        shift=shift.describe(metrics),
        training=training.charts(history, metrics, gaps[-1]),
        absences=training.absences(history),
        translations=translations.describe(folder),
    )


def _leading_gaps(metrics: Mapping[str, Any]) -> list[str]:
    """The gap that the run aimed at. An audit without a budget aims at none, and leads with two."""
    criterion = metrics.get("criterion")
    return [GAP_KEYS[criterion]] if criterion else [GAP_KEYS["dp"], GAP_KEYS["eo"]]


def _title(metrics: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    names = listing((Path(one).stem for one in settings["data"]), 3)
    if metrics["kind"] == "audit":
        return f"Audit of {names or 'a model'}"
    return f"{metrics['method']} on {names}"


def _calibration_charts(calibration: Mapping[str, list[dict[str, Any]]]) -> list[Chart]:
    """A few groups to a chart, all on one scale."""
    curves = {
        group: [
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
