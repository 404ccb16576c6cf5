"""A centralized run: its fits advance together, an epoch at a time, as a federation's do."""

import time

import numpy as np

from fairshift import seeds
from fairshift.central.erm import Erm
from fairshift.central.fit import PooledFit
from fairshift.central.sources import Sources
from fairshift.encoding.rows import EncodedRows
from fairshift.metrics.compute import headline
from fairshift.metrics.tally import Tally
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.models.trained import Trained
from fairshift.plan import Plan
from fairshift.runs.journal import Journal
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part, fit_count
from fairshift.strategies.federation import Federation


def train_central(rows: EncodedRows, plan: Plan, setup: Setup, journal: Journal) -> list[Trained]:
    method = plan.method
    assert isinstance(method, Erm)
    fits = [_start(method, plan, setup, rows, fold, journal) for fold in range(setup.fits)]
    stored = journal.state or {"epoch": 0, "fits": []}
    for fit, own in zip(fits, stored["fits"], strict=False):
        fit.restore(own)

    epochs = method.epochs * (1 + method.sequential)
    for epoch in range(stored["epoch"] + 1, epochs + 1):
        began = time.perf_counter()
        losses, tallies = [], []
        for fold, fit in enumerate(fits):
            losses.append(fit.train(epoch))
            checked, _ = rows.select(fold, fit.sources.names, [Part.VALIDATION])
            tallies.append(
                fit.validate(epoch, checked, rows.cells[checked], rows.weights_of(checked))
            )
        tested = tallies[: fit_count(plan.settings, final_fit=False)]
        line = {
            "epoch": epoch,
            "of": epochs,
            "loss": float(np.mean(losses)),
            "validation": headline(Tally.sum(tested)),
            "seconds": round(time.perf_counter() - began, 6),
        }
        journal.record(line, {"epoch": epoch, "fits": [fit.snapshot() for fit in fits]})
    return [fit.best for fit in fits]


def _start(
    method: Erm, plan: Plan, setup: Setup, rows: EncodedRows, fold: int, journal: Journal
) -> PooledFit:
    settings, shared_encoding, names = plan.settings, setup.shared_encoding, setup.training_sites
    chosen, domains = rows.select(fold, names, [Part.TRAIN])
    if method.training_rows:
        drawn = seeds.stream(settings.seed, "training rows").permutation(len(chosen))
        kept = np.sort(drawn[: method.training_rows])
        chosen, domains = chosen[kept], domains[kept]
    sources = Sources(
        settings=settings,
        model=build(Architecture.for_run(plan, shared_encoding), settings.seed, settings.device),
        encoding=shared_encoding.encodings[fold],
        names=names,
        groups=len(shared_encoding.groups),
        features=rows.features,
        rows=chosen,
        domains=domains,
        cells=rows.cells[chosen],
        report=lambda line: journal.record(line, journal.state),
        folder=journal.folder if fold == setup.fits - 1 else None,
        weights=rows.weights_of(chosen),
        images=rows.images,
    )
    counts = setup.masses[:, fold, Part.TRAIN, : sources.groups]
    pooled = Federation(
        settings, setup.sites, shared_encoding.groups, counts, sources.encoding, sources.width
    )
    sources.model.prepare(sources.encoding, pooled.cells * pooled.class_weights)
    return PooledFit(method, sources, np.broadcast_to(pooled.class_weights, counts.shape[1:]))
