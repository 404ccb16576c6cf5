"""The part of metrics.json that runs and audits share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fairshift.criteria import Criterion
from fairshift.metrics import shift
from fairshift.metrics.figures import figures
from fairshift.metrics.histograms import calibration, score_bands
from fairshift.metrics.tally import EDGES, Tally

MOST_SITES_WITH_INTERVALS = 100


def summarize(
    sites: Mapping[str, Tally],
    groups: list[str],
    criterion: Criterion = "eo",
    *,
    validation_sites: Mapping[str, Tally] | None = None,
    adverse: bool = False,
    min_group: int = 1,
) -> dict[str, Any]:
    """`validation_sites` have no test rows, because others are held out in their place."""
    others = validation_sites or {}
    compared, total = [*sites, *others], Tally.sum(sites.values())
    measure = partial(
        figures, groups=groups, criterion=criterion, adverse=adverse, min_group=min_group
    )

    def each(tallies: Mapping[str, Tally]) -> dict[str, Any]:
        few = len(compared) <= MOST_SITES_WITH_INTERVALS
        return {site: measure(one, with_intervals=few) for site, one in tallies.items()}

    summary: dict[str, Any] = {
        "test": measure(total),
        "sites": each(sites),
        "validation_sites": each(others),
        "calibration": None,
        "score_bands": None,
        "shift": None,
    }
    if total.histogram is not None:
        summary["calibration"] = calibration(total.histogram, groups)
        if (masses := total.histogram.sum((0, 1))).any():
            rows = float(masses.sum() * total.worth(None))
            summary["score_bands"] = score_bands(np.r_[0, EDGES], masses, rows)
        if 1 < len(compared) <= shift.MOST_SITES:
            histograms = np.array([one.histogram for one in (*sites.values(), *others.values())])
            summary["shift"] = shift.shift(histograms, compared, groups)
    return summary
