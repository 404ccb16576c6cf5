"""After training: the sites tally the chosen models, and the tallies become metrics.json."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from fairshift.errors import RunError
from fairshift.metrics.figures import figures
from fairshift.metrics.summary import summarize
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays, Record
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import describe_absences
from fairshift.runs import verdicts
from fairshift.runs.evidence import Evidence
from fairshift.runs.probing import probing_question
from fairshift.runs.rules import FittedRules
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part


class Trained(Record):
    """The model that one fit returns."""

    weights: Arrays
    chosen: int
    """Its round or epoch."""
    thresholds: np.ndarray | None = None
    """One for each training group, if the method sets its own."""
    ruling: FittedRules | None = None


def evaluate(
    engine: Engine, plan: Plan, setup: Setup, models: list[Trained], *, probed: bool = False
) -> dict[str, Any]:
    """`probed` also asks what drives the last model, which is the one that is saved."""
    settings, groups = plan.settings, setup.shared_encoding.all_groups
    questions = [_question(plan, setup, fold, model) for fold, model in enumerate(models)]
    rulings = [model.ruling for model in models if model.ruling]
    probing = probing_question(setup, questions[-1], settings.seed) if probed else None
    evidence = Evidence.collect(engine, plan, setup, questions, rulings, probing)
    missing, held_out = evidence.missing, set(setup.held_out)
    heard = [site for site in setup.sites if site in evidence.validation and site not in missing]
    by_site = evidence.test.of(site for site in heard if site in held_out or not held_out)
    untested = evidence.validation.of(site for site in heard if held_out and site not in held_out)
    if not by_site:
        raise RunError(
            f"No site tallied the test rows: {describe_absences(missing)}. The model is in the "
            "checkpoint; go on with --resume."
        )
    metrics: dict[str, Any] = {
        "kind": "run",
        "method": settings.method,
        "criterion": settings.criterion,
    }
    terms: dict[str, Any] = {"adverse": setup.adverse, "min_group": settings.min_group}
    metrics |= summarize(by_site, groups, settings.criterion, validation_sites=untested, **terms)
    validation = figures(
        Tally.sum(evidence.validation.of(heard).values()),
        groups,
        settings.criterion,
        with_intervals=not settings.folds,
        **terms,
    )
    warnings = setup.reading.warnings + metrics["test"]["notes"]
    if settings.class_weight == "balanced" and not plan.method.keeps_calibration:
        warnings.append("Classes were weighted equally, so the scores are not calibrated.")
    if missing:
        warnings.append(f"The figures leave out {describe_absences(missing)}.")
    listed = by_site.sums() | untested.sums()
    if settings.secure or not setup.lists_sites:  # What the server sees as a site is a total.
        listed, metrics = {}, metrics | {"sites": {}, "validation_sites": {}, "shift": None}
    if not setup.lists_sites:
        warnings.append("The sites are too many for figures of their own.")
    judged, doubts = verdicts.judge_run(plan, setup, evidence, listed, metrics["test"])
    return (
        metrics
        | judged
        | {
            "validation": validation,
            "drivers": evidence.drivers,
            "warnings": warnings + doubts,
            "pooled_rows": plan.method.family == "central",
            "folds": settings.folds,
            "compiled": bool(setup.compiled),
            "held_out": setup.held_out,
            "missing_sites": missing,
            "chosen": [model.chosen for model in models],
            "data": setup.reading.model_dump(exclude={"warnings"}),
            "versions": versions(),
        }
    )


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fairshift", "torch", "numpy", "pandas", "flwr", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def decision_thresholds(plan: Plan, setup: Setup, own: np.ndarray | None = None) -> np.ndarray:
    """For every group. One that training never saw keeps the run's threshold."""
    thresholds = np.full(len(setup.shared_encoding.all_groups), plan.settings.threshold)
    if own is not None:
        thresholds[: len(own)] = own
    return thresholds


def _question(plan: Plan, setup: Setup, fold: int, model: Trained) -> Question:
    """Asks for the model's decisions on the rows that it was chosen on."""
    ruling = model.ruling
    return Question(
        fold=fold,
        sites=setup.training_rows(fold),
        weights=model.weights,
        thresholds=decision_thresholds(plan, setup, model.thresholds),
        rule=ruling.shared.rule if ruling else None,
        site_rules=ruling.site_rules if ruling else {},
        parts=ruling.parts if ruling else [Part.TRAIN, Part.VALIDATION],
    )
