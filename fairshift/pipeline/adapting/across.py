"""A repair's result, at the server or at one site, from what sums have told of the scores."""

from dataclasses import replace
from pathlib import Path

from fairshift.pipeline.adapting.folder import with_rule
from fairshift.pipeline.adapting.settings import RepairSettings
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.given import GivenScoring
from fairshift.pipeline.given_across import values_in
from fairshift.postprocessing.fitted import FittedRules
from fairshift.results.context import Origin
from fairshift.results.evidence import Evidence
from fairshift.runs.folder import MODEL
from fairshift.sites.outputs import BITS
from fairshift.storage import write_json


def repair_evidence(given: GivenScoring, rules: FittedRules) -> Evidence:
    return replace(given.evidence(rules), kind="repair", method="repair", origin=Origin())


def save_repair(
    folder: Path, given: GivenScoring, settings: RepairSettings, rules: FittedRules
) -> None:
    """`rules` are on the scores' own scale."""
    setup, model = given.scoring.setup, ExistingModel.of_column(settings).model
    values = values_in(setup, settings) if settings.label else BITS
    values = values._replace(negative=values.negative or BITS.negative)
    assert given.typical is not None
    groups = setup.shared_encoding.all_groups
    model = with_rule(model, settings, rules, values, given.typical, groups, setup.sites)
    write_json(folder / MODEL, model.model_dump())
