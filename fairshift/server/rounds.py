"""The round loop. All the folds of a run advance together, in one message a round."""

import time

import numpy as np

from fairshift import limits
from fairshift.errors import InputError
from fairshift.metrics.figures import headline
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build, representation_width
from fairshift.plan import Plan
from fairshift.protocol.questions import Engine, Order, Replies
from fairshift.runs.journal import Journal
from fairshift.runs.results import Trained, decision_thresholds
from fairshift.runs.setup import Setup
from fairshift.server.fit import Fit, Progress
from fairshift.sites.splits import Part, fit_count
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation


def start_fits(plan: Plan, setup: Setup) -> list[Fit]:
    """Also meets whatever in the model or the method would stop the first round."""
    settings, agreement = plan.settings, setup.agreement
    assert isinstance(plan.method, FedAvg)
    model = build(Architecture.of(settings, agreement.encodings), settings.seed)
    weights, width = model.weights(), representation_width(model)
    fits = []
    for fold, encoding in enumerate(agreement.encodings):
        counts = setup.counts[:, fold, Part.TRAIN, : len(agreement.groups)]
        training = np.flatnonzero(counts.any(axis=(1, 2)))
        sites = [setup.sites[at] for at in training]
        if (settings.min_sites or 1) > len(sites):
            raise InputError(
                f"min_sites is {settings.min_sites}, and {len(sites)} sites can train."
            )
        federation = Federation(
            settings, sites, agreement.groups, counts[training], encoding, width
        )
        fits.append(Fit(plan.method, federation, weights, decision_thresholds(plan, setup), fold))
    replies = sum(len(fit.training_order().sites) for fit in fits)
    limits.enforce(
        replies * sum(value.size for value in weights.values()),
        limits.REPLY_VALUES,
        "weights returned in a round",
        "Lower `fraction`, or use a smaller model.",
    )
    return fits


def train_federated(engine: Engine, plan: Plan, setup: Setup, journal: Journal) -> list[Trained]:
    fits, settings = start_fits(plan, setup), plan.settings
    for fit, stored in zip(fits, journal.state or [], strict=False):
        fit.progress = Progress.model_validate(stored)

    def exchange(orders: list[Order]) -> tuple[list[Replies], dict[str, str]]:
        answers = zip(fits, orders, engine.ask(setup.agreement, orders), strict=True)
        screened = [fit.screen(order, pieces, engine.failures) for fit, order, pieces in answers]
        left_out = {site: reason for _, absent in screened for site, reason in absent.items()}
        return [replies for replies, _ in screened], left_out

    for round_number in range(fits[0].progress.round + 1, settings.rounds + 1):
        began = time.perf_counter()
        replies, left_out = exchange([fit.training_order() for fit in fits])
        feedback = [fit.absorb(own) for fit, own in zip(fits, replies, strict=True)]
        first, *rest = [one.validation for one in feedback[: fit_count(settings, final_fit=False)]]
        line = {
            "round": round_number,
            "of": settings.rounds,
            "loss": float(np.mean([np.average(own.losses, weights=own.rows) for own in replies])),
            "validation": headline(sum(rest, first)),
            "sites": len(replies[0].sites),
            "left_out": left_out,
            "seconds": round(time.perf_counter() - began, 6),
        }
        journal.record(line, [fit.progress for fit in fits])
    replies, _ = exchange([fit.closing_order() for fit in fits])
    return [fit.close(own) for fit, own in zip(fits, replies, strict=True)]
