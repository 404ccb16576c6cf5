"""Bins that all sites share, for given scores on any scale. They are agreed from sums alone."""

import numpy as np

from fairshift.aggregation.estimate import Estimate, describe_absences
from fairshift.criteria import ratio
from fairshift.errors import RunError
from fairshift.metrics.compute import Ranking
from fairshift.pipeline.given import Spread
from fairshift.pipeline.scoring import Scoring
from fairshift.queries.score_spread import ScoreSpread
from fairshift.sites.loading import SMALLEST_COUNT
from fairshift.sites.splits import Part

PIECES, REFINEMENTS = 1024, 3
"""Each refinement cuts the bins that hold rows into up to twice so many pieces in all."""
MOST_RANKED_SITES = 200
_POWERS = np.r_[2.0 ** np.arange(-100, 101), 1e300]
FIRST_EDGES = np.sort(np.r_[-_POWERS, 0, np.nextafter(1, 2), _POWERS])
"""Probabilities have bins to themselves, and 1 has its own."""


def agree_on_bins(scoring: Scoring) -> Spread:
    edges = FIRST_EDGES
    for _ in range(REFINEMENTS):
        edges = _refined(edges, _ask(scoring, edges).value["histogram"].sum(0))
    by_site = len(scoring.setup.sites) <= MOST_RANKED_SITES
    estimate = _ask(scoring, edges, by_site=by_site)
    each = estimate.value if by_site else {name: own[None] for name, own in estimate.value.items()}
    histogram, offsets, squares = (
        each[name].sum(0) for name in ("histogram", "offsets", "squares")
    )
    masses = histogram.sum(0)
    held = np.flatnonzero(masses > 0)
    starts, ends = edges[held], edges[held + 1]
    means = starts + np.nan_to_num(ratio(*offsets[:, held]), nan=0.5) * (ends - starts)
    # A bin of one value should give that value, and not one that is a rounding error away.
    rounded = np.array([float(f"{mean:.13g}") for mean in means])
    values = rounded.clip(starts, np.nextafter(ends, starts))
    rankings = map(_ranking, each["histogram"], each["squares"])
    of_sites = dict(zip(estimate.sites, rankings, strict=True)) if by_site else {}
    return Spread(starts, values, masses[held], _ranking(histogram, squares), of_sites)


def _ranking(histogram: np.ndarray, squares: np.ndarray) -> Ranking:
    return Ranking.of_masses(histogram, ratio(histogram.sum(1), squares))


def _refined(edges: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """By their weight, and also evenly, so that a scorecard's rare values come apart too.

    A bin is never cut into more pieces than it has tens of rows, or they would pin single scores.
    """
    held = np.flatnonzero(masses > 0)
    pieces = 1 + (PIECES * masses[held] / masses.sum()).astype(int) + PIECES // len(held)
    pieces = pieces.clip(1, np.maximum(masses[held] // SMALLEST_COUNT, 1).astype(int))
    finer = map(np.linspace, edges[held], edges[held + 1], pieces + 1)
    return np.unique(np.concatenate(list(finer)))


def _ask(scoring: Scoring, edges: np.ndarray, *, by_site: bool = False) -> Estimate:
    request = scoring.request(0, [Part.TEST], ScoreSpread(edges=edges))
    request.by_site = [request.queries[0].kind] if by_site else []
    (estimate,) = scoring.aggregator.sum([request])
    if estimate.left_out:
        raise RunError(f"Not every site answered: {describe_absences(estimate.left_out)}.")
    return estimate
