"""One run from its plan to its folder, in this process or through Flower."""

import os
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from fairshift.engines.launcher import SuperLink, simulate
from fairshift.engines.secure import LocalLine, SecureEngine
from fairshift.engines.stacked import PrivateStack, StackedEngine
from fairshift.errors import InputError
from fairshift.models.classifier import choose_device
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.evaluation import evaluate
from fairshift.runs import privacy
from fairshift.runs.evidence import collect
from fairshift.runs.folder import CHECKPOINT, METRICS, REPORT, RunFolder
from fairshift.runs.journal import Journal, Watcher
from fairshift.runs.results import Trained
from fairshift.runs.saved_model import SavedModel
from fairshift.runs.setup import Setup, check_learnable, check_unchanged, set_up
from fairshift.server.private.results import collect_privately
from fairshift.server.private.setup import check_same_sites, set_up_privately
from fairshift.server.private.training import train_privately
from fairshift.server.rounds import start_fits, train_federated
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import fit_count
from fairshift.storage import write_json


def run(
    plan: Plan, folder: RunFolder, watcher: Watcher, *, resume: bool, link: SuperLink | None = None
) -> None:
    """Reads the data here first, so that bad input is met before Ray starts."""
    stacked = local_engine(plan)
    if plan.through_flower and not (find_spec("flwr") and find_spec("ray")):
        raise InputError("Flower or Ray is not installed. Install them, or use --engine stacked.")
    setup, journal = begin(stacked, plan, folder, watcher, resume=resume)
    if not plan.through_flower:
        finish(stacked, plan, setup, journal, folder)
        return
    sites = len(_keys(stacked) or setup.sites)
    del stacked
    watcher.starting("Flower and Ray")
    simulate(plan, sites, folder, watcher, len(journal.history), link)


def local_engine(plan: Plan) -> Engine:
    stacked = (
        PrivateStack.simulating(plan)
        if plan.settings.epsilon
        else StackedEngine(plan, load_sites(plan.settings))
    )
    return SecureEngine(LocalLine(stacked), plan) if plan.settings.secure else stacked


def check(engine: Engine, plan: Plan, *, final_fit: bool = True) -> Setup:
    """All that can refuse a run before it trains."""
    on_a_cluster = plan.through_flower and os.environ.get("RAY_ADDRESS")
    if engine.one_source and not on_a_cluster:
        choose_device(plan.settings.device)
    if plan.settings.epsilon:
        return set_up_privately(engine, plan, engine.roll_call(), len(_keys(engine)))
    setup = set_up(engine, plan, fit_count(plan.settings, final_fit=final_fit))
    check_learnable(setup, plan)
    if plan.method.family == "federated":
        start_fits(plan, setup)
    return setup


def begin(
    engine: Engine, plan: Plan, folder: RunFolder, watcher: Watcher, *, resume: bool
) -> tuple[Setup, Journal]:
    """Writes to the folder only once the data has been accepted."""
    stored = Journal(folder.path, watcher).setup if resume else None
    if stored and plan.settings.epsilon:
        check_same_sites(engine, plan, stored, engine.roll_call(), len(_keys(engine)))
    elif stored:
        check_unchanged(engine, stored)
    setup = stored or check(engine, plan)
    watcher.understood(plan, setup)
    # A private run's folder must not tell its rows from any others.
    by_site = () if plan.settings.epsilon else zip(setup.sites, setup.fingerprints, strict=True)
    folder.begin(plan, dict(by_site), resume=resume)
    journal = Journal(folder.path, watcher)
    journal.setup = setup
    return setup, journal


def finish(engine: Engine, plan: Plan, setup: Setup, journal: Journal, folder: RunFolder) -> None:
    setup, model, metrics = _complete(engine, plan, setup, journal, probed=True)
    SavedModel.save(folder.path, plan, setup, model)
    write_json(folder.path / METRICS, metrics)


def conclude(folder: RunFolder) -> None:
    """What is left to do for a finished run, however far an earlier try came."""
    (folder.path / CHECKPOINT).unlink(missing_ok=True)
    if not (folder.path / REPORT).exists():
        write_report(folder.path)
    folder.publish()


def measure(plan: Plan) -> dict[str, Any]:
    """The metrics of a run that stores nothing, and skips the fit on all rows."""
    stacked = local_engine(plan)
    setup = check(stacked, plan, final_fit=False)
    return _complete(stacked, plan, setup, Journal(None, Watcher()))[-1]


def _complete(
    engine: Engine, plan: Plan, setup: Setup, journal: Journal, *, probed: bool = False
) -> tuple[Setup, Trained, dict[str, Any]]:
    """The model to save, and the metrics. A private run's setup gains its encoding on the way."""
    accountant = None
    if plan.settings.epsilon:
        outcome = train_privately(engine, plan, setup, journal)
        models, evidence = [outcome.model], collect_privately(plan, outcome)
        setup = setup.model_copy(update={"shared_encoding": outcome.asker.shared_encoding})
        accountant = outcome.asker.progress.accountant
    else:
        models = _train(engine, plan, setup, journal)
        evidence = collect(engine, plan, setup, models, probed=probed)
    described = privacy.describe(plan, _keys(engine), accountant, one_source=engine.one_source)
    return setup, models[-1], as_json(evaluate(replace(evidence, privacy=described)))


def _keys(engine: Engine) -> dict[str, str]:
    return engine.keys if isinstance(engine, SecureEngine) else {}


def _train(engine: Engine, plan: Plan, setup: Setup, journal: Journal) -> list[Trained]:
    if plan.method.family == "central":
        from fairshift.central.runner import train_central

        assert isinstance(engine, StackedEngine)
        return train_central(engine, plan, setup, journal)
    return train_federated(engine, plan, setup, journal)
