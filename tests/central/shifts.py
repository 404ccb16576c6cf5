"""Made-up domains whose right translations are known, and a way to reach a fit's sources."""

import numpy as np
import pandas as pd

import fairshift
from fairshift.central.erm import Erm
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve

ROLES = {"label": "y", "positive": "1", "sensitive": "a", "site": "domain"}


def opposite_cells(rows=2000, seed=0):
    """From `east` to `west`, x moves by +2 where the label is 1, and by −2 where it is 0.

    w moves in the same way by the group. Each column is the same mixture in both domains.
    """
    random = np.random.default_rng(seed)
    y, a, west = random.integers(2, size=(3, rows))
    x, w = (2 * np.stack([y, a]) - 1) * (2 * west - 1) + 0.25 * random.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "w": w, "y": y, "a": a, "domain": np.where(west, "west", "east")})


def fading_shortcut(rows=3000, seed=0):
    """`cause` tells the label everywhere, with accuracy Φ(1) = 0.84.

    `shortcut` tells it better in both sources, by different amounts, and misleads in `unseen`.
    """
    random = np.random.default_rng(seed)
    y, a, domain = random.integers([[2], [2], [3]], size=(3, rows))
    sign = 2 * y - 1
    return pd.DataFrame(
        {
            "cause": sign + random.normal(size=rows),
            "shortcut": sign * np.take([3.0, 1.0, -1.0], domain) + 0.5 * random.normal(size=rows),
            "y": y,
            "a": a,
            "domain": np.take(["strong", "weak", "unseen"], domain),
        }
    )


class Spy(Erm):
    def start(self, sources):
        raise _Reached(sources)


class _Reached(Exception):
    pass


def sources_of(data, **settings):
    """What a method's `start` is given."""
    try:
        measure(data, method=f"{__name__}:Spy", **settings)
    except _Reached as reached:
        return reached.args[0]


def measure(data, **settings):
    if isinstance(data, pd.DataFrame):
        data.to_csv("rows.csv", index=False)
        data, settings = "rows.csv", ROLES | settings
    return workflow.results_of(resolve({"data": str(data)} | settings))


def model_bytes(data, out, **settings):
    """Of a run to its end, on a table with these domains' columns or on a file."""
    roles = ROLES if isinstance(data, pd.DataFrame) else {}
    run = fairshift.train(data, out=out, **roles | settings)
    return (run.folder / "model.safetensors").read_bytes()
