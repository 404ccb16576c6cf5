"""The page of a run, an audit, an adaptation or a repair."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from fairshift.errors import listing, pasteable
from fairshift.metrics.histograms import CalibrationBand
from fairshift.metrics.values import Metrics
from fairshift.report import privacy, shift, sites, training, translations
from fairshift.report.advice import verdict_box
from fairshift.report.changes import change_table
from fairshift.report.charts import Axis, Chart, Guide, Point, Series
from fairshift.report.commands import Commands
from fairshift.report.document import read_results
from fairshift.report.drift import DriftReport, in_order
from fairshift.report.drivers import DriversReport
from fairshift.report.frontier import frontier
from fairshift.report.gaps import as_shown
from fairshift.report.names import GroupNames
from fairshift.report.opening import Opening
from fairshift.report.rendering import render
from fairshift.report.series import timeline
from fairshift.report.standings import Standings
from fairshift.report.wording import RATES, counted, quoted
from fairshift.results.results import Results
from fairshift.results.verdict import IN_WORDS
from fairshift.runs.folder import HISTORY, MODEL
from fairshift.storage import read_json
from fairshift.tables.files import file_stem

GROUPS_IN_A_CHART, TILES = 4, 4
_TITLES = {
    "run": "A model's decisions",
    "audit": "Audit of decisions",
    "adapt": "A new rule for decisions",
    "repair": "Repaired decisions",
}


class ByAttribute(NamedTuple):
    """One sensitive column by itself."""

    column: str
    names: GroupNames
    metrics: Metrics
    apart: str
    axis: Axis


def results_page(folder: Path) -> str:
    results = read_results(folder)
    opening, commands = Opening(results), Commands.of(folder, results)
    history = training.read_history(folder / HISTORY)
    drift = DriftReport.of(opening, commands)
    rates = RATES if results.labelled else ["selection_rate"]
    return render(
        "results.html",
        title=_title(results, commands),
        results=results,
        opening=opening,
        names=opening.names,
        test=opening.test,
        budget=results.budget,
        settings=commands.settings,
        commands=commands,
        model=read_json(folder / MODEL) if (folder / MODEL).exists() else {},
        boxes=in_order(verdict_box(opening, commands), drift, results.budget),
        tiles=_tiles(opening),
        assumption=_assumption(opening, commands),
        warnings=[opening.say(one) for one in results.warnings if one != IN_WORDS],
        standings=results.budget and Standings(results.budget),
        frontier=frontier(opening, commands),
        changes=change_table(opening),
        drift=drift,
        timeline=timeline(opening),
        rate_axes={rate: sites.axis_for(results.test.groups.values(), rate) for rate in rates},
        impact_axis=_impact_axis(results.test),
        attributes=[_attribute(opening, *one) for one in results.attributes.items()],
        drivers=results.drivers and DriversReport(results.drivers.inputs),
        unit_axis=Axis.covering([0, 1]),
        sites=sites.compare(opening),
        shift=shift.describe(results),
        calibration=_calibration_charts(results.calibration or {}, opening.names),
        training=training.charts(history, results, opening.gap),
        kept=results.chosen and training.kept(results, commands.settings),
        absences=training.absences(history),
        translations=translations.describe(folder),
        privacy=privacy.statement(results),
    )


def _title(results: Results, commands: Commands) -> str:
    names = listing((file_stem(Path(file)) for file in commands.data), 3)
    label = commands.settings.get("label") if results.labelled else None
    outcome = f" on {quoted(str(label))}" if label else ""
    return f"{_TITLES[results.kind]}{outcome}, in {names or 'a DataFrame'}"


def _tiles(opening: Opening) -> list[str]:
    fairness = opening.fairness_metrics
    if not opening.results.labelled:
        return fairness
    if opening.leads_with_precision:
        return ["precision", "recall", *fairness[-2:]]
    ranked = "balanced_accuracy" if opening.test.auroc is None else "auroc"
    return ["accuracy", ranked][: TILES - len(fairness)] + fairness


def _assumption(opening: Opening, commands: Commands) -> str:
    """An impact ratio depends on which outcome people want, and nobody may have said."""
    results = opening.results
    if commands.settings.get("favourable") is not None or results.test.adverse:
        return ""
    negatives = results.data.negative_values if results.labelled else []
    flag = pasteable("--favourable", next(iter(negatives), "0"))
    return f"Assumes that people want {opening.positive}. If not, add {flag}."


def _impact_axis(metrics: Metrics) -> Axis:
    return Axis.covering([0, 1, *(group.impact_ratio or 0 for group in metrics.groups.values())])


def _attribute(opening: Opening, column: str, metrics: Metrics) -> ByAttribute:
    names = GroupNames([column], metrics.groups)
    apart = opening.set_apart(metrics, names)
    return ByAttribute(column, names, as_shown(metrics), apart, _impact_axis(metrics))


def _calibration_charts(
    calibration: Mapping[str, list[CalibrationBand]], shown: GroupNames
) -> list[Chart]:
    """A few groups to a chart, all on one scale."""
    curves = {
        shown(group): [
            Point(band.mean_score, band.positive_rate, counted(band.rows, "row")) for band in bands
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
