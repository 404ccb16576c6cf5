"""The round loop. All the folds of a run advance together, in one message a round."""

import time
from collections.abc import Iterable

import numpy as np

from fairshift import limits
from fairshift.errors import InputError
from fairshift.metrics.compute import Values, headline
from fairshift.metrics.tally import Tally
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build, representation_width
from fairshift.plan import Plan
from fairshift.protocol.answers import Answer, Engine
from fairshift.runs.journal import Journal
from fairshift.runs.results import Trained, decision_thresholds
from fairshift.runs.setup import Setup
from fairshift.server.compiling import chooses_to_compile, heed_obstacles
from fairshift.server.fit import Fit, Progress
from fairshift.server.ruling import fit_rules
from fairshift.sites.splits import Part, fit_count
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation, Feedback
from fairshift.strategies.rule import DecisionRule


def start_fits(plan: Plan, setup: Setup, *, deployed: bool = False) -> list[Fit]:
    """Also meets whatever in the model or the method would stop the first round."""
    settings, shared_encoding = plan.settings, setup.shared_encoding
    assert isinstance(plan.method, FedAvg)
    model = build(Architecture.for_run(plan, shared_encoding), settings.seed)
    weights, width = model.weights(), representation_width(model)
    fits = []
    for fold, encoding in enumerate(shared_encoding.encodings):
        counts = setup.masses[:, fold, Part.TRAIN, : len(shared_encoding.groups)]
        training = np.flatnonzero(counts.any(axis=(1, 2)))
        sites = [setup.sites[at] for at in training]
        if (settings.min_sites or 1) > len(sites):
            raise InputError(
                f"min_sites is {settings.min_sites}, and {len(sites)} sites can train."
            )
        federation = Federation(
            settings, sites, shared_encoding.groups, counts[training], encoding, width
        )
        model.prepare(encoding, federation.cells * plan.method.loss_weights(federation))
        thresholds, buffers = decision_thresholds(plan, setup), model.buffer_names()
        fits.append(
            Fit(
                plan.method,
                federation,
                model.weights(),
                thresholds,
                fold,
                buffers=buffers,
                come_and_go=deployed,
            )
        )
    questions = [fit.training_question() for fit in fits]
    kept = sum(len(question.sites) for question in questions if "change" in question.by_site)
    limits.enforce(
        kept * sum(value.size for value in weights.values()),
        limits.REPLY_VALUES,
        "weights returned in a round",
        "Lower `fraction`, or use a smaller model.",
    )
    return fits


def train_federated(engine: Engine, plan: Plan, setup: Setup, journal: Journal) -> list[Trained]:
    fits, settings = start_fits(plan, setup, deployed=not engine.one_source), plan.settings
    for fit, stored in zip(fits, journal.state or [], strict=False):
        fit.progress = Progress.model_validate(stored)
    if setup.compiled is None:
        setup.compiled = chooses_to_compile(plan, setup, deployed=not engine.one_source)

    def pass_on_warnings() -> None:
        told = setup.reading.warnings
        told += sorted({warning for fit in fits for warning in fit.warnings}.difference(told))

    def validation(feedback: Iterable[Feedback]) -> Values:
        tested = list(feedback)[: fit_count(settings, final_fit=False)]
        return headline(Tally.sum(one.validation for one in tested))

    def ask_to_close() -> list[Answer]:
        return engine.ask(setup.shared_encoding, [fit.closing_question() for fit in fits])

    closing: list[Answer] = []
    for round_number in range(fits[0].progress.round + 1, settings.rounds + 1):
        began = time.perf_counter()
        questions = [fit.training_question(compiled=setup.compiled) for fit in fits]
        answers = engine.ask(setup.shared_encoding, questions)
        heed_obstacles(setup, answers)
        feedback = list(map(Fit.absorb, fits, answers))
        line = {
            "round": round_number,
            "of": settings.rounds,
            "loss": float(np.mean([one.total["loss"] / one.total["rows"] for one in answers])),
            "validation": validation(feedback),
            "sites": len(answers[0].sites),
            "left_out": {site: why for one in answers for site, why in one.left_out.items()},
            "seconds": round(time.perf_counter() - began, 6),
        }
        if round_number == settings.rounds:
            # `validation` is of the model that went out, and no later line will judge this one.
            closing = ask_to_close()
            line["last_validation"] = validation(map(Fit.feedback, fits, closing))
        pass_on_warnings()
        journal.record(line, [fit.progress for fit in fits])
    models = list(map(Fit.close, fits, closing or ask_to_close()))
    pass_on_warnings()
    if isinstance(plan.method, DecisionRule):
        rulings = fit_rules(engine, setup, plan.method, fits, models)
        for model, ruling in zip(models, rulings, strict=True):
            model.ruling = ruling
    return models
