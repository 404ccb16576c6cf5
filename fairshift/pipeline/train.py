"""The workflow that trains its scorer: one run from its plan to its folder."""

import logging
import os
from contextlib import ExitStack, closing, nullcontext

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.encoding.rows import EncodedRows
from fairshift.engines.cluster import WORKER_LOST, WorkerLost
from fairshift.engines.launcher import Simulation, is_sharded
from fairshift.engines.stacked import StackedEngine
from fairshift.limits import TooManyRows
from fairshift.methods import LOCAL
from fairshift.models.classifier import choose_device
from fairshift.pipeline.alone import each_alone, largest, side_by_side
from fairshift.pipeline.delivering import deliver, without_own_rules, write_own_models
from fairshift.pipeline.encoding import check_learnable, check_unchanged, set_up
from fairshift.pipeline.postprocessing import check_rule, goals_of, post_process
from fairshift.pipeline.run_evidence import run_evidence
from fairshift.pipeline.schema_setup import check_same_sites, set_up_privately
from fairshift.pipeline.scoring import Scoring, aggregator_over
from fairshift.plan import Plan
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.evaluation import evaluate
from fairshift.results.evidence import Evidence
from fairshift.runs.folder import CHECKPOINT, LOG, METRICS, REPORT, RunFolder
from fairshift.runs.journal import Journal, Line, Watcher
from fairshift.runs.saved_model import SavedModel
from fairshift.runs.setup import Setup
from fairshift.server.rounds import train_federated, trainer_for
from fairshift.sites.splits import fit_count
from fairshift.storage import write_json


def run(
    plan: Plan,
    folder: RunFolder,
    watcher: Watcher,
    *,
    resume: bool,
    simulation: Simulation | None = None,
) -> None:
    """`simulation` is one that has had a head start."""
    if plan.through_flower:
        with closing(simulation or Simulation(plan)) as engine:
            _run_through(engine, plan, folder, _Once(watcher), resume=resume)
        return
    aggregator = in_this_process(plan)
    setup, journal = begin(aggregator, plan, folder, watcher, resume=resume)
    finish(aggregator, plan, setup, journal, folder)


class _Once(Watcher):
    """It tells another watcher of nothing twice, though a run goes back to its checkpoint."""

    def __init__(self, other: Watcher) -> None:
        self.other, self.begun, self.rounds = other, False, 0

    def understood(self, plan: Plan, setup: Setup) -> None:
        if not self.begun:
            self.other.understood(plan, setup)
        self.begun = True

    def progressed(self, line: Line) -> None:
        if line["round"] > self.rounds:
            self.rounds = line["round"]
            self.other.progressed(line)


def _run_through(
    simulation: Simulation, plan: Plan, folder: RunFolder, watcher: _Once, *, resume: bool
) -> None:
    """If a worker is lost, the others go on, for as long as each try gets further than the last."""
    if not simulation.sharded:  # Bad input is then met here, without waiting for Ray.
        here = in_this_process(plan)
        setup, _ = begin(here, plan, folder, watcher, resume=resume)
        simulation.sites = len(here.members or setup.sites)
        simulation.keep_log(folder.path / LOG)
        del here
    watcher.other.starting("Flower and Ray")
    reached = None
    while True:
        try:
            aggregator = aggregator_over(simulation, plan)
            setup, journal = begin(
                aggregator, plan, folder, watcher, resume=resume or watcher.begun
            )
            simulation.keep_log(folder.path / LOG)
            return finish(aggregator, plan, setup, journal, folder)
        except WorkerLost:
            if reached == watcher.rounds:
                raise
        logging.getLogger("fairshift").warning(f"{WORKER_LOST} Going on from the checkpoint.")
        reached = watcher.rounds
        simulation.close()


def for_a_look(plan: Plan, undo: ExitStack) -> Aggregator:
    """For work that trains nothing. Ray starts only if the rows are too many for this process."""
    try:
        return in_this_process(plan)
    except TooManyRows:
        if not is_sharded(plan):
            raise
    return aggregator_over(undo.enter_context(closing(Simulation(plan))), plan)


def in_this_process(plan: Plan) -> Aggregator:
    return aggregator_over(StackedEngine.simulating(plan), plan)


def read(aggregator: Aggregator, plan: Plan, fits: int) -> Setup:
    """The encoding stage, and what the method and the rule say of the data."""
    settings = plan.settings
    setup = (
        set_up_privately(aggregator, plan) if settings.epsilon else set_up(aggregator, plan, fits)
    )
    shared = setup.shared_encoding
    setup.reading.warnings += plan.method.check(
        settings,
        sites=setup.training_sites,
        groups=shared.groups,
        numbers=shared.encodings[0].numbers,
    )
    setup.reading.warnings += check_rule(plan, setup)
    return setup


def check(aggregator: Aggregator, plan: Plan, *, final_fit: bool = True) -> Setup:
    """All that can refuse a run before it trains."""
    on_a_cluster = plan.through_flower and os.environ.get("RAY_ADDRESS")
    if aggregator.one_source and not on_a_cluster:
        choose_device(plan.settings.device)
    setup = read(aggregator, plan, fit_count(plan.settings, final_fit=final_fit))
    if not plan.settings.epsilon:
        check_learnable(setup, plan)
    if plan.method.family == "federated":
        trainer_for(aggregator, plan, setup)
    return setup


def begin(
    aggregator: Aggregator, plan: Plan, folder: RunFolder, watcher: Watcher, *, resume: bool
) -> tuple[Setup, Journal]:
    """Writes to the folder only once the data has been accepted."""
    stored = Journal(folder.path, watcher).setup if resume else None
    if stored and plan.settings.epsilon:
        check_same_sites(aggregator, plan, stored)
    elif stored:
        check_unchanged(aggregator, stored)
    setup = stored or check(aggregator, plan)
    watcher.understood(plan, setup)
    # A private run's folder must not tell its rows from any others.
    by_site = () if plan.settings.epsilon else zip(setup.sites, setup.fingerprints, strict=True)
    folder.begin(plan, dict(by_site), resume=resume)
    journal = Journal(folder.path, watcher)
    journal.setup = setup
    return setup, journal


def finish(
    aggregator: Aggregator, plan: Plan, setup: Setup, journal: Journal, folder: RunFolder
) -> None:
    if plan.settings.method == LOCAL:
        scorings = _train_alone(aggregator, plan, setup)
        scoring, evidence = scorings[largest(scorings)], side_by_side(scorings, plan)
        write_own_models(scorings, plan, folder.path)
    else:
        # Under a SuperLink, the server's process is ended with no chance of a last checkpoint.
        can_replay = isinstance(aggregator.connection.engine, StackedEngine | Simulation)
        with journal.replayable() if can_replay and not plan.settings.epsilon else nullcontext():
            scoring = _train(aggregator, plan, setup, journal)
        evidence = _post_process_and_measure(scoring, plan, explained=True)
        goals = goals_of(plan, scoring) if plan.rule else []
        evidence = deliver(scoring, plan, evidence, goals, folder.path)
    rules = evidence.rules[-1] if evidence.rules else None
    metrics = as_json(evaluate(evidence))
    SavedModel.save(folder.path, plan, scoring.setup, scoring.models[-1], rules)
    write_json(folder.path / METRICS, metrics)


def conclude(folder: RunFolder) -> None:
    """What is left to do for a finished run, however far an earlier try came."""
    (folder.path / CHECKPOINT).unlink(missing_ok=True)
    if not (folder.path / REPORT).exists():
        write_report(folder.path)
    folder.publish()


def results_of(plan: Plan) -> dict[str, object]:
    """The results of a run that stores nothing, and skips the fit on all rows."""
    aggregator = in_this_process(plan)
    setup = check(aggregator, plan, final_fit=False)
    if plan.settings.method == LOCAL:
        return as_json(evaluate(side_by_side(_train_alone(aggregator, plan, setup), plan)))
    scoring = _train(aggregator, plan, setup, Journal(None, Watcher()))
    return as_json(evaluate(_post_process_and_measure(scoring, plan)))


def pooled_rows(aggregator: Aggregator, setup: Setup) -> EncodedRows:
    """Every site's, which only this process's engine has."""
    connection = aggregator.connection
    connection.share(setup.shared_encoding)
    assert isinstance(connection.engine, StackedEngine)
    return connection.engine.node.host_for(connection.message([])).rows


def _train(aggregator: Aggregator, plan: Plan, setup: Setup, journal: Journal) -> Scoring:
    connection = aggregator.connection
    connection.share(setup.shared_encoding)
    connection.site_states = journal.site_states
    if isinstance(aggregator, GaussianSum):
        aggregator.spending = journal.spending = journal.spending or aggregator.spending
        aggregator.begin(setup.run, setup.sites, journal.save)
    if plan.method.family == "central":
        from fairshift.central.runner import train_central

        models = train_central(pooled_rows(aggregator, setup), plan, setup, journal)
    else:
        models = train_federated(aggregator, plan, setup, journal)
    if profile := models[0].profile:
        shared = setup.shared_encoding.using(profile.encoding)
        setup = setup.model_copy(update={"shared_encoding": shared})
    return Scoring(aggregator, setup, models)


def _train_alone(aggregator: Aggregator, plan: Plan, setup: Setup) -> dict[str, Scoring]:
    return {
        site: _train(aggregator, plan, own, Journal(None, Watcher()))
        for site, own in each_alone(setup).items()
    }


def _post_process_and_measure(scoring: Scoring, plan: Plan, *, explained: bool = False) -> Evidence:
    rules = post_process(scoring, plan)
    return without_own_rules(scoring, plan, run_evidence(scoring, plan, rules, explained=explained))
