"""Tables of mean ± standard deviation over seeds, and trade-off curves."""

import numpy as np
import pandas as pd

from fairshift.criteria import GAP_KEYS
from fairshift.metrics.tradeoff import areas
from fairshift.report.wording import statuses
from fairshift.results.summary import Curve, CurvePoint, CurveSeries, Table
from fairshift.studies.definition import CurveView, TableView
from fairshift.studies.frame import RunFrame, by_seed, heading, joined, split

ERRORS = {
    "1 − AUROC": "auroc",
    "1 − AUPR": "auprc",
    "CE": "cross_entropy",
    "MR": "accuracy",
    "1 − F1": "f1",
}
UNFAIRNESS = {"MD": "mean_distance", "EMD": "earth_movers_distance"}
NOTIONS = {"eo": ("equalized odds", ""), "eopp": ("equal opportunity", "_opportunity")}
Row = tuple[list[str], pd.DataFrame]


def tables(results: RunFrame, view: TableView) -> list[Table]:
    results.check(view, view.rows, view.figures)
    build = _areas if view.kind == "areas" else _means
    return [build(results, view, title, runs) for title, runs in results.views(view)]


def curves(results: RunFrame, view: CurveView) -> list[Curve]:
    """A series for each label of one axis, with a point for each setting of the other axes."""
    results.check(view, view.series, [view.x, view.y])
    found = []
    for title, runs in results.views(view):
        named = list(view.series) or results.free_axes(runs, view.per)[:1] or ["method"]
        series = []
        for labels, own in split(runs, named):
            others = results.free_axes(own, [*view.per, *named])
            points = [_point(view, _setting(others, at), one) for at, one in split(own, others)]
            series.append(
                CurveSeries(
                    name=_setting(named, labels) if labels[0][:1].isdigit() else joined(labels),
                    pooled_rows=bool(own["pooled_rows"].any()),
                    points=[point for point in points if None not in (point.x, point.y)],
                )
            )
        x, y = _heading(view.x, runs), _heading(view.y, runs)
        found.append(Curve(title=title, x=x, y=y, series=series))
    return found


def _means(results: RunFrame, view: TableView, title: str, runs: pd.DataFrame) -> Table:
    keys = list(view.rows) or results.free_axes(runs, view.per) or ["method"]
    tuned = results.free_axes(runs, [*view.per, *keys]) if view.choose_within is not None else []
    mixed = runs["pooled_rows"].any()
    rows, notes = [], {_spread_note(runs, [*view.per, *keys]): None}
    for labels, own in _in_order(split(runs, keys), keys):
        name = joined(labels)
        if tuned:
            setting, own = _chosen(own, tuned, view.choose_within or 0)
            labels.append(setting)
        if mixed:
            labels.append("pooled" if own["pooled_rows"].any() else "at the sites")
        seeds, published = by_seed(own), list(view.published.get(name, ()))
        published += [""] * (len(view.figures) - len(published)) if view.published else []
        rows.append(labels + [cell(seeds[figure]) for figure in view.figures] + published)
        notes |= dict.fromkeys(_row_notes(name, own, view))
    if tuned:
        chosen_by = (
            "Each row shows its setting of best validation accuracy among those whose validation "
            f"gap is at most {view.choose_within:g} or, if there is none, that of the smallest."
        )
        notes[chosen_by] = None
    labelled = [key.replace("_", " ").capitalize() for key in keys]
    labelled += ["Chosen setting"] if tuned else []
    labelled += ["Rows seen"] if mixed else []
    figures = [_heading(figure, runs) for figure in view.figures]
    figures += [f"{figure} (published)" for figure in figures if view.published]
    columns = labelled + figures
    return Table(title=title, columns=columns, keys=len(labelled), rows=rows, notes=list(notes))


def _in_order(rows: list[Row], keys: list[str]) -> list[Row]:
    """Jobs meet each held-out site once for every method, and a site's rows belong together."""
    return sorted(rows, key=lambda row: row[0][0]) if keys[0] == "hold_out" else rows


def _chosen(runs: pd.DataFrame, axes: list[str], gap: float) -> tuple[str, pd.DataFrame]:
    def merit(candidate: Row) -> float:
        figures = by_seed(candidate[1]).mean().fillna(np.inf)
        balanced = (candidate[1]["class_weight"] == "balanced").all()
        accuracy = figures["validation_balanced_accuracy" if balanced else "validation_accuracy"]
        return accuracy if figures["validation_gap"] <= gap else -figures["validation_gap"]

    labels, best = max(split(runs, axes), key=merit)
    return _setting(axes, labels), best


def _setting(axes: list[str], labels: list[str]) -> str:
    return joined([label and f"{a}={label}" for a, label in zip(axes, labels, strict=True)])


def _row_notes(name: str, runs: pd.DataFrame, view: TableView) -> list[str]:
    counts = {
        "gave a near-constant model, whose small gaps mean little": runs["near_constant"].sum(),
        "had an undefined metric, which its mean leaves out": (
            runs[list(view.figures)].isna().any(axis="columns").sum()
        ),
    }
    notes = [f"{name}: {n} of {len(runs)} runs {what}." for what, n in counts.items() if n]
    if judged := list(runs["budget_status"].dropna()):
        notes.append(f"{name}: {statuses(judged)}.")
    return notes


def _areas(results: RunFrame, view: TableView, title: str, runs: pd.DataFrame) -> Table:
    keys = list(view.rows) or ["method"]
    methods = [joined(labels) for labels, _ in split(runs, keys)]
    rows = []
    for criterion, (notion, suffix) in NOTIONS.items():
        trained_for = runs[runs["criterion"] == criterion]
        own = trained_for if len(trained_for) else runs
        axes = results.free_axes(own, [*view.per, *keys])
        points = {
            joined(labels): pd.concat([by_seed(one) for _, one in split(part, axes)])
            for labels, part in split(own, keys)
        }
        for unfairness, distance in UNFAIRNESS.items():
            for error, figure in ERRORS.items():
                found = _areas_by_seed(points, figure, distance + suffix).reindex(columns=methods)
                rows.append([notion, unfairness, error, *(cell(found[m]) for m in methods)])
    notes = [
        _spread_note(runs, [*view.per, *keys]),
        "Smaller is better. Areas compare only within a row.",
    ]
    for labels, own in split(runs, keys):
        notes += _row_notes(joined(labels), own, view)
    columns = ["Criterion", "Unfairness", "Error", *methods]
    return Table(title=title, columns=columns, keys=3, rows=rows, notes=notes)


def _areas_by_seed(points: dict[str, pd.DataFrame], figure: str, distance: str) -> pd.DataFrame:
    sign = 1 if figure == "cross_entropy" else -1
    pairs = pd.concat({name: own[[figure, distance]] * [sign, 1] for name, own in points.items()})
    return pd.DataFrame(
        areas({str(name): own.to_numpy() for name, own in seed.groupby(level=0)})
        for _, seed in pairs.dropna().groupby(level="seed")
    )


def _point(view: CurveView, label: str, runs: pd.DataFrame) -> CurvePoint:
    seeds = by_seed(runs)
    x, y = seeds[view.x], seeds[view.y]
    values = {"x": x.mean(), "y": y.mean(), "x_spread": x.std(), "y_spread": y.std()}
    plain = {key: None if pd.isna(value) else float(value) for key, value in values.items()}
    return CurvePoint(label=label, **plain, near_constant=bool(runs["near_constant"].any()))


def cell(values: pd.Series) -> str:
    if not values.count():
        return "undefined"
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if values.count() > 1 else "")


def _spread_note(runs: pd.DataFrame, named: list[str]) -> str:
    seeds = runs["seed"].nunique()
    note = f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"
    averaged = "hold_out" in runs and "hold_out" not in named
    return f"{note}, averaged over the held-out sites." if averaged else f"{note}."


def _heading(figure: str, runs: pd.DataFrame) -> str:
    """`gap` is named for the criterion, where the runs share one."""
    if figure in ("gap", "validation_gap", "worst_site_gap") and runs["criterion"].nunique() == 1:
        name = heading(GAP_KEYS[runs["criterion"].iloc[0]])
        return name if figure == "gap" else heading(figure).replace("gap", name)
    return heading(figure)
