"""The end of a run: the server hands its result to the sites, and each makes a folder of it."""

import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairshift.aggregation.delivery import Delivery, FederationsRule
from fairshift.aggregation.estimate import describe_absences
from fairshift.aggregation.messages import ToNode
from fairshift.client.host import Host
from fairshift.client.node import own_node, simulated_nodes
from fairshift.client.policy import Policy
from fairshift.client.site_states import digest
from fairshift.engines.launcher import Simulation
from fairshift.engines.stacked import StackedEngine
from fairshift.errors import InputError, RunError
from fairshift.notices import Notice
from fairshift.pipeline.postprocessing import heads_of, total_with_own_rules
from fairshift.pipeline.scoring import Scoring
from fairshift.pipeline.site_folder import write_site_folder
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.own import OwnRule
from fairshift.report.page import write_report
from fairshift.results.evidence import Evidence
from fairshift.runs.folder import REPORT, RunFolder
from fairshift.runs.site_folders import PRIVATE, RUNS, SITES, folder_names
from fairshift.sites.loading import file_names
from fairshift.storage import DRAFT, write_bytes


def without_own_rules(scoring: Scoring, plan: Plan, evidence: Evidence) -> Evidence:
    """Where rules stay at their sites, the server's evidence makes no claim about a site."""
    if not plan.keeps_rules_at_sites:
        return evidence
    notices = [Notice.of("rules_at_sites", folder=SITES if scoring.aggregator.one_source else RUNS)]
    if plan.shares_only_capacity:
        evidence, notices = replace(evidence, budget=None), [*notices, Notice.of("only_capacity")]
    if not scoring.private:
        total = total_with_own_rules(scoring, list(evidence.rules), heads_of(scoring, plan))
        evidence = replace(evidence, with_own_rules=total)
    test, warnings = replace(evidence.test, sites={}), [*evidence.warnings, *notices]
    return replace(evidence, test=test, warnings=warnings)


def deliver(
    scoring: Scoring, plan: Plan, evidence: Evidence, goals: list[Goal], folder: Path
) -> Evidence:
    """Returns the evidence with a warning of any site that got nothing."""
    connection = scoring.aggregator.connection
    delivery = _delivery(scoring, plan, evidence.rules, goals)
    if scoring.aggregator.one_source:
        if plan.keeps_rules_at_sites:
            _write_simulated(scoring, plan, lambda site: delivery, folder / SITES)
        return evidence
    if not (absent := connection.deliver(delivery)):
        return evidence
    if plan.keeps_rules_at_sites and evidence.training:
        raise RunError(
            f"The model did not reach {describe_absences(absent)}, so no rule was fitted there. "
            "Once all are ready, go on with --resume."
        )
    warning = Notice.of("undelivered", reasons=absent)
    return replace(evidence, warnings=[*evidence.warnings, warning])


def write_own_models(scorings: Mapping[str, Scoring], plan: Plan, folder: Path) -> None:
    """For simulated sites that have each trained alone."""
    deliveries = {site: _delivery(own, plan, [], []) for site, own in scorings.items()}
    _write_simulated(next(iter(scorings.values())), plan, deliveries.__getitem__, folder / SITES)


def receive(policy: Policy, sent: ToNode, holdings: str) -> Path:
    """At a deployed site. The folder appears whole or not at all, and replaces none."""
    assert sent.delivery
    runs, mark = policy.home / RUNS, digest(f"{sent.delivery.run} {policy.site}")[:8]
    if earlier := sorted(runs.glob(f"*-{mark}")):
        return earlier[0]
    node = own_node(policy, sent)
    if node.holdings(sent) != holdings:
        raise InputError("The site's file has changed since the run was delivered.")
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{mark}"
    draft = runs / DRAFT / name
    shutil.rmtree(draft.parent, ignore_errors=True)
    draft.mkdir(PRIVATE, parents=True)
    try:
        host = node.host_for(sent)
        write_site_folder(RunFolder(draft), host, policy.site, sent.delivery, "deployment")
        return draft.rename(runs / name)
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def _delivery(
    scoring: Scoring, plan: Plan, rules: Sequence[FittedRules], goals: list[Goal]
) -> Delivery:
    setup, heads = scoring.setup, heads_of(scoring, plan)
    return Delivery(
        run=setup.run or secrets.token_hex(16),
        # Warnings may describe other sites.
        reading=setup.reading.model_copy(update={"warnings": [], "fingerprint": "", "inputs": []}),
        adverse=setup.adverse,
        models=[model.model_copy(update={"profile": None}) for model in scoring.models],
        rules=[
            FederationsRule(fitted=one.shared, parts=one.parts, asked=OwnRule.of(goal, heads))
            for one, goal in zip(rules, goals, strict=True)
        ],
    )


def _write_simulated(
    scoring: Scoring, plan: Plan, delivery_for: Callable[[str], Delivery], sites: Path
) -> None:
    """Nodes may be on other machines, so holders send the files, or this process reads the rows."""
    connection = scoring.aggregator.connection
    engine, sent = connection.engine, connection.message([])
    if isinstance(engine, Simulation) and engine.sharded:
        for site, name in folder_names(sorted(file_names(plan.settings))).items():
            (sites / name).mkdir(PRIVATE, parents=True, exist_ok=True)
            work = partial(_files_of_site, site=site, delivery=delivery_for(site))
            for file, content in engine.at_holder(site, sent, work).items():
                write_bytes(sites / name / file, content)
            write_report(sites / name)
        return
    node = engine.node if isinstance(engine, StackedEngine) else simulated_nodes(plan, 1)[0]
    host = node.host_for(sent)
    for site, name in folder_names(host.names).items():
        (sites / name).mkdir(PRIVATE, parents=True, exist_ok=True)
        write_site_folder(RunFolder(sites / name), host, site, delivery_for(site), "simulation")


def _files_of_site(host: Host, site: str, delivery: Delivery) -> dict[str, bytes]:
    """All but the report, which names the folder that it is in."""
    with tempfile.TemporaryDirectory() as folder:
        write_site_folder(RunFolder(Path(folder)), host, site, delivery, "simulation")
        return {one.name: one.read_bytes() for one in Path(folder).iterdir() if one.name != REPORT}
