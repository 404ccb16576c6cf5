"""Made-up people for audits over time, and an audit that writes no folder."""

import numpy as np
import pandas as pd

from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.pipeline.auditing.findings import measure
from fairshift.runs.file_settings import AuditSettings

ROLES = {"label": "y", "sensitive": "group"}
SCHEMA = {
    "numbers": {"x": [-4, 4], "other": [-4, 4], "debt": [0, 50]},
    "categories": {"kind": ["p", "q", "r"], "group": ["a", "b"], "y": ["0", "1"]},
}


def people(seed, rows=4000, each=1, weighted=False):
    """Two equal groups, half of them positive. A person's `each` rows are almost alike."""
    random, count = np.random.default_rng(seed), rows // each
    y = random.integers(2, size=count)
    frame = pd.DataFrame(
        {
            "id": np.arange(count),
            "group": random.choice(["a", "b"], count),
            "y": y,
            "x": 1.35 * (y - 0.5) + random.normal(size=count),
            "other": random.normal(size=count),
            "debt": random.lognormal(0, 1.5, count) * (random.random(count) < 0.6),
            "kind": random.choice(["p", "q", "r"], count, p=[0.6, 0.3, 0.1]),
        }
    )
    if weighted:
        frame["w"] = random.lognormal(0, 1, count)
    if each == 1:
        return frame.drop(columns="id").round(4)
    frame = frame.loc[frame.index.repeat(each)].reset_index(drop=True)
    return frame.assign(x=frame["x"] + 0.1 * random.normal(size=len(frame))).round(4)


def by_true_positive_rate(seed, rates, rows=4000):
    """Decisions that find these shares of the two groups' positives."""
    frame, random = people(seed, rows), np.random.default_rng([seed, 1])
    chance = np.where(
        frame["y"] == 1, frame["group"].map(dict(zip("ab", rates, strict=True))), 0.25
    )
    return frame.assign(said=(random.random(rows) < chance) * 1)


def drift_of(rows, earlier: Earlier, **given):
    settings = AuditSettings.of(earlier.inherited(given) | given)
    return measure(rows, settings, earlier)["drift"]


def moved(drift):
    return {(one["figure"], one["of"]) for one in drift["moves"] if one["finding"] == "moved"}
