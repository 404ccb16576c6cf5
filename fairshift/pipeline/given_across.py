"""The scoring stage for given scores that lie at several sites, or behind masks or noise."""

from dataclasses import replace

import numpy as np

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.client.private_scores import listed_decisions, scale_of
from fairshift.encoding.inputs import Encoding
from fairshift.errors import InputError, RunError
from fairshift.models.trained import MOST_BINS, NoisyProfile, Trained
from fairshift.notices import Notice
from fairshift.pipeline.encoding import set_up
from fairshift.pipeline.given import GivenScoring, Spread
from fairshift.pipeline.postprocessing import require_few_folders
from fairshift.pipeline.schema_setup import set_up_privately
from fairshift.pipeline.scoring import Scoring
from fairshift.pipeline.shared_bins import agree_on_bins
from fairshift.plan import Plan
from fairshift.queries.bounded import SUMS, ScoreCounts
from fairshift.runs.file_settings import FileSettings
from fairshift.sites.outputs import BITS, Values, decision_threshold, score_reading
from fairshift.sites.splits import Part
from fairshift.tables.columns import key, split_cuts
from fairshift.tables.groups import values_of

COUNTS = 0.03
"""With epsilon, the share of the cost for the rows by cell, which size the later histograms."""


def score_across(aggregator: Aggregator, plan: Plan, settings: FileSettings) -> GivenScoring:
    # Without labels, --favourable names no value that the sites could agree on.
    neutral = replace(plan, settings=plan.settings.model_copy(update={"favourable": None}))
    if isinstance(aggregator, GaussianSum):
        return _privately(aggregator, neutral, settings)
    setup = set_up(aggregator, neutral, fits=1)
    aggregator.connection.share(setup.shared_encoding)
    return describe(Scoring(aggregator, setup, [Trained()]), plan, settings)


def describe(scoring: Scoring, plan: Plan, settings: FileSettings) -> GivenScoring:
    """Of sites that have agreed on their groups, and answer without noise."""
    assert plan.given
    spread = agree_on_bins(scoring) if plan.given.score else None
    typical = spread.values if spread else None
    scoring = replace(scoring, given_scores=np.zeros(0) if typical is None else typical)
    return _given(scoring, plan, settings, typical, spread)


def _privately(aggregator: GaussianSum, plan: Plan, settings: FileSettings) -> GivenScoring:
    assert plan.given
    # Whatever the schema or the settings lack is met before any site spends.
    scale = scale_of(plan)
    if plan.given.prediction:
        listed_decisions(plan)
    elif scale and not (plan.rule and plan.rule.select):
        decision_threshold(plan.given.score or "", scale.values, plan.given.cut)
    setup = set_up_privately(aggregator, plan)
    if plan.keeps_rules_at_sites:
        require_few_folders(len(setup.sites))
    setup.shared_encoding = setup.shared_encoding.using(Encoding())
    setup.reading.warnings.append(Notice.of("not_fitted_here"))
    aggregator.connection.share(setup.shared_encoding)
    try:
        aggregator.begin(setup.run, setup.sites, lambda: None)
    except RunError as refusal:  # Masks report any refusal so. Nothing has begun or been spent.
        raise InputError(str(refusal)) from None

    scoring, groups = Scoring(aggregator, setup, [Trained()]), len(setup.shared_encoding.groups)
    query = ScoreCounts(cells=(groups, 2), edges=np.zeros((groups, 0)))
    request = scoring.request(0, [Part.TEST], query)
    request.stage, request.share = "counts", COUNTS
    is_few = scale and scale.is_listed and len(scale.values) <= MOST_BINS
    profile = NoisyProfile(
        encoding=Encoding(),
        effects={},
        counts=aggregator.sum([request])[0].value[SUMS][..., 0].clip(0.5),
        logit_mean=0,
        logit_std=1,
        outside_range=[],
        listed=scale.logits if scale and is_few else None,
    )
    scoring = replace(scoring, models=[Trained(profile=profile)], given_scores=np.zeros(0))
    return _given(scoring, plan, settings, scale.values if scale else None, None)


def _given(
    scoring: Scoring,
    plan: Plan,
    settings: FileSettings,
    typical: np.ndarray | None,
    spread: Spread | None,
) -> GivenScoring:
    given, reading, readings, values = plan.given, scoring.setup.reading, {}, BITS
    assert given
    if settings.label or given.prediction:  # No site names an outcome that few of its rows have.
        positive = reading.positive or list(settings.positive) or BITS.positive
        values = Values(positive, reading.negatives or list(settings.negative))
    if given.score and typical is not None:
        told = ", by the schema" if scoring.private else ""
        readings[given.score] = score_reading(typical) + told
    if given.prediction:
        readings[given.prediction] = "decisions"
    return GivenScoring(
        scoring=scoring,
        settings=settings,
        values=values,
        readings=readings,
        typical=typical,
        spread=spread,
        attributes=_attributes(scoring.setup.shared_encoding.all_groups, settings),
    )


def _attributes(groups: list[str], settings: FileSettings) -> dict[str, dict[str, list[int]]]:
    """From the groups' names. The group of those that no site would name is in none."""
    if len(settings.sensitive) < 2:
        return {}
    found: list[dict[str, list[int]]] = [{} for _ in settings.sensitive]
    spellings: dict[tuple[int, str], str] = {}
    for at, values in enumerate(map(values_of, groups)):
        for column, value in enumerate(values if len(values) == len(found) else ()):
            spelled = spellings.setdefault((column, key(value)), value)
            found[column].setdefault(spelled, []).append(at)
    names = (split_cuts(spec)[0] for spec in settings.sensitive)
    in_order = (dict(sorted(own.items(), key=lambda item: key(item[0]))) for own in found)
    return {name: own for name, own in zip(names, in_order, strict=True) if own}
