"""After training: the sites tally the chosen models, and the tallies become metrics.json."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from fairshift.criteria import GAP_KEYS, Budget
from fairshift.errors import RunError
from fairshift.metrics.figures import Figures, figures
from fairshift.metrics.summary import summarize
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import verdict
from fairshift.packing import Arrays, Record
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import describe_absences
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part, fit_count

HISTOGRAMS_AT_ONCE = 20_000


class Trained(Record):
    """The model that one fit returns."""

    weights: Arrays
    chosen: int
    """Its round or epoch."""
    thresholds: np.ndarray | None = None
    """One for each training group, if the method sets its own."""


def evaluate(engine: Engine, plan: Plan, setup: Setup, models: list[Trained]) -> dict[str, Any]:
    settings, groups = plan.settings, setup.agreement.all_groups
    tally, seen, missing = _collect(engine, plan, setup, models)
    heard = np.array([site not in missing for site in setup.sites])
    tested = heard & (np.isin(setup.sites, setup.held_out) if setup.held_out else True)
    if not tested.any():
        raise RunError(
            f"No site tallied the test rows: {describe_absences(missing)}. The model is in the "
            "checkpoint; go on with --resume."
        )
    by_site = {site: tally[at, 1] for at, site in enumerate(setup.sites) if tested[at]}
    untested = {site: tally[at, 0] for at, site in enumerate(setup.sites) if heard[at] > tested[at]}
    metrics: dict[str, Any] = {
        "kind": "run",
        "method": settings.method,
        "criterion": settings.criterion,
    }
    metrics |= summarize(by_site, groups, settings.criterion, validation_sites=untested)
    validation = figures(
        tally[heard, 0].total(), groups, settings.criterion, with_intervals=not settings.folds
    )
    warnings = setup.reading.warnings + metrics["test"]["notes"]
    if settings.class_weight == "balanced":
        warnings.append("Classes were weighted equally, so the scores are not calibrated.")
    if missing:
        warnings.append(f"The figures leave out {describe_absences(missing)}.")
    judged = None
    if budget := plan.method.limit():
        judged = verdict(budget, _least_fair(seen, groups, budget), metrics["test"])
        warnings += [] if judged["met"] and not judged["refuted"] else [judged["summary"]]
    return metrics | {
        "validation": validation,
        "budget": judged,
        "warnings": warnings,
        "pooled_rows": plan.method.family == "central",
        "folds": settings.folds,
        "held_out": setup.held_out,
        "missing_sites": missing,
        "chosen": [model.chosen for model in models],
        "data": setup.reading.model_dump(exclude={"warnings"}),
        "versions": versions(),
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fairshift", "torch", "numpy", "pandas", "flwr", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def decision_thresholds(plan: Plan, setup: Setup, own: np.ndarray | None = None) -> np.ndarray:
    """For every group. One that training never saw keeps the run's threshold."""
    thresholds = np.full(len(setup.agreement.all_groups), plan.settings.threshold)
    if own is not None:
        thresholds[: len(own)] = own
    return thresholds


def _collect(
    engine: Engine, plan: Plan, setup: Setup, models: list[Trained]
) -> tuple[Tally, list[Tally], dict[str, str]]:
    """Validation and test rows as (site, part), over the folds; and what each fit was chosen on."""
    position = {site: at for at, site in enumerate(setup.sites)}
    total = Tally.empty((len(position), 2, len(setup.agreement.all_groups)), histogram=True)
    seen, missing = [], dict[str, str]()
    questions = _questions(plan, setup, models)
    at_once = max(1, HISTOGRAMS_AT_ONCE // total.rows.size)
    for start in range(0, len(questions), at_once):
        for answer in engine.ask(setup.agreement, questions[start : start + at_once]):
            missing |= answer.left_out
            if answer.sites and answer.by_site:
                total.add_at([position[site] for site in answer.sites], answer.tally)
            elif answer.sites:
                seen.append(answer.tally.total())
    return total, seen, missing


def _questions(plan: Plan, setup: Setup, models: list[Trained]) -> list[Question]:
    questions = []
    for fold, model in enumerate(models):
        seen = Question(
            fold=fold,
            sites=setup.training_rows(fold),
            weights=model.weights,
            thresholds=decision_thresholds(plan, setup, model.thresholds),
            parts=[Part.TRAIN, Part.VALIDATION],
        )
        if plan.method.limit():
            questions.append(seen)
        if fold < fit_count(plan.settings, final_fit=False):
            unseen = {
                "parts": [Part.VALIDATION, Part.TEST],
                "histograms": True,
                "by_site": ["tally"],
            }
            questions.append(seen.model_copy(update=unseen))
    return questions


def _least_fair(tallies: list[Tally], groups: list[str], budget: Budget) -> Figures:
    """A budget counts as met only if every fit meets it."""
    each = [figures(tally, groups) for tally in tallies]
    gaps = np.array([one[GAP_KEYS[budget.criterion]] for one in each], float)
    constant = any(one["near_constant"] for one in each)
    return each[int(gaps.argmax())] | {"near_constant": constant}
