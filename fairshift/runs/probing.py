"""Which sites, and how many of their rows, show what drives the saved model."""

import numpy as np

from fairshift import limits, seeds
from fairshift.explaining.probe import Probe
from fairshift.explaining.swaps import swaps
from fairshift.protocol.questions import Question
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part

MOST_SITES, MOST_ROWS, FEWEST_ROWS = 40, 2_000, 200
VALUES = 1_000_000
"""Each input's swap scores whole rows, so the work grows with the square of the inputs."""


def probing_question(setup: Setup, seen: Question, seed: int) -> Question | None:
    """`seen` asks about the saved model. Images and very wide tables are not probed."""
    encoding = setup.shared_encoding.encodings[seen.fold]
    if not 0 < (inputs := len(encoding.names)) <= limits.EXPLAINED_INPUTS:
        return None
    own = setup.counts[:, seen.fold, : Part.TEST].sum(axis=(1, 2, 3)).tolist()
    rows = {site: count for site, count in zip(setup.sites, own, strict=True) if count}
    drawn = seeds.stream(seed, "probed sites").permutation(len(rows))[:MOST_SITES]
    sites = np.array(list(rows), object)[np.sort(drawn)].tolist()
    wanted = min(max(VALUES // inputs**2, FEWEST_ROWS), MOST_ROWS)
    probe = Probe(swaps=swaps(encoding), share=min(wanted / sum(map(rows.__getitem__, sites)), 1))
    asked: dict[str, object] = {
        "parts": [Part.TRAIN, Part.VALIDATION],
        "rule": None,
        "site_rules": {},
        "probe": probe,
    }
    return seen.narrowed(sites).model_copy(update=asked)
