"""Training curves, from history.jsonl."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fairshift.errors import InputError, listing
from fairshift.metrics.figures import Figures
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.wording import FIGURES

Line = dict[str, Any]
History = dict[str, list[Line]]
"""Lines by their unit, such as round or epoch, which is a line's first key."""

MOST_MARKED = 15


def read_history(path: Path) -> History:
    history: History = defaultdict(list)
    for at, text in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            line = json.loads(text)
            history[next(iter(line.keys()))].append(line)
        except (ValueError, AttributeError, StopIteration):
            raise InputError(
                f"Line {at} of {path} is damaged. Restore the file, or delete it for a report "
                "without training curves."
            ) from None
    return history


def validated_steps(line: Line) -> dict[int, Figures]:
    """A line's validation figures, by the round or epoch that made their model.

    A round's line judges the model that went out with it, and the first of those is untrained.
    """
    (unit, step), *_ = line.items()
    found = {step - (unit == "round"): line.get("validation")}
    if "last_validation" in line:
        found[step] = line["last_validation"]
    return {step: figures for step, figures in found.items() if step and figures}


def charts(history: History, metrics: Mapping[str, Any], gap: str) -> list[Chart]:
    found = []
    for unit, lines in history.items():
        step = unit.replace("_", " ").capitalize()
        losses = _losses(lines, unit)
        title = "Training loss" if len(history) == 1 else f"Loss by {step.lower()}"
        found.append(Chart(title, step, "Loss", losses, x_counts=True))
        chosen = metrics["chosen"]
        guides = [Guide("kept", x=chosen[0])] if len(set(chosen)) == 1 else []
        # A rule meets its budget after the rounds, so the curve is not expected to.
        in_rounds = metrics["budget"] and not metrics.get("rule")
        budget = [Guide("budget", y=metrics["budget"]["limit"])] if in_rounds else []
        accuracies = _validation(lines, "accuracy", 0)
        accuracies += _validation(lines, "balanced_accuracy", 1)
        found += [
            Chart("Validation accuracy", step, "Accuracy", accuracies, guides, x_counts=True),
            Chart(
                "Validation gap",
                step,
                "Gap",
                _validation(lines, gap, 2),
                guides + budget,
                y_includes=[0],
                x_counts=True,
            ),
        ]
    return [chart for chart in found if chart.points]


def kept(metrics: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """Which round's or epoch's model was saved."""
    unit = "epoch" if metrics["pooled_rows"] else "round"
    *folds, saved = metrics["chosen"]
    text = f"The saved model is that of {unit} {saved}"
    if total := settings.get(f"{unit}s"):
        text += f" of {total * (1 + bool(settings.get('sequential')))}"
    return text + f", and the folds kept {unit}s {listing(map(str, folds))}" * bool(folds) + "."


def absences(history: History) -> list[tuple[str, int]]:
    """Each site that was left out of rounds, and of how many."""
    sites = (site for line in history.get("round", []) for site in line["left_out"])
    return Counter(sites).most_common()


def _losses(lines: list[Line], unit: str) -> list[Series]:
    """A translator's lines name the map that it learns."""
    by_map: dict[str, list[Point]] = defaultdict(list)
    for line in lines:
        if line["loss"] is not None:
            by_map[line.get("map", "")].append(Point(line[unit], line["loss"]))
    return [one for style, name in enumerate(by_map) for one in _series(name, by_map[name], style)]


def _validation(lines: list[Line], figure: str, style: int) -> list[Series]:
    points = (
        Point(step, value)
        for line in lines
        for step, figures in validated_steps(line).items()
        if (value := figures.get(figure)) is not None
    )
    return _series(FIGURES[figure].name, points, style)


def _series(name: str, points: Iterable[Point], style: int) -> list[Series]:
    """A new line wherever the count starts again, as it does for each fold's translator."""
    fits: list[list[Point]] = []
    for point in points:
        if not fits or point.x <= fits[-1][-1].x:
            fits.append([])
        fits[-1].append(point)
    return [Series(name, fit, style, marked=len(fit) <= MOST_MARKED) for fit in fits]
