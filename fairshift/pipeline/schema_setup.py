"""The encoding stage of a private run. It follows from the schema, so it costs no privacy."""

import hashlib
import os
import secrets

import numpy as np

from fairshift.aggregation.aggregator import Aggregator
from fairshift.encoding.shared import Reading, SharedEncoding
from fairshift.errors import InputError
from fairshift.plan import Plan
from fairshift.runs.setup import Setup
from fairshift.server.noisy_inputs import on_a_grid
from fairshift.settings import Settings
from fairshift.sites.labels import is_adverse
from fairshift.sites.loading import held_out_sites
from fairshift.sites.outline import Outline
from fairshift.sites.row_by_row import load_private_sites
from fairshift.sites.splits import Part
from fairshift.tables.columns import Column, key


def set_up_privately(aggregator: Aggregator, plan: Plan) -> Setup:
    """Its counts are all 0."""
    settings, outline = plan.settings, Outline.of(plan.settings)
    sites, members = aggregator.roll_call(), len(aggregator.members)
    if settings.honest_sites > (members or 1):
        raise InputError(f"honest_sites is {settings.honest_sites}, and there are {members} sites.")
    held_out = sorted(held_out_sites(settings, Column.of_names("site", np.empty(0), sites)))
    values = outline.label.values.spellings
    positive, negatives = list(values[outline.positive]), list(values[~outline.positive])
    negatives.sort(key=lambda name: key(name) not in map(key, settings.negative[:1]))
    columns = {name: f"number, about {a:g} to {b:g}" for name, (a, b) in outline.numbers.items()}
    columns |= {name: f"{len(own):,} categories" for name, own in outline.categories.items()}
    reading = Reading(
        positive=positive,
        negative=" or ".join(negatives),
        negatives=negatives,
        columns=columns,
        warnings=[],
        fingerprint="",
        decimals=dict.fromkeys(map(key, outline.numbers), settings.decimal or "."),
    )
    return Setup(
        shared_encoding=SharedEncoding(
            groups=outline.groups, unseen_groups=[], encodings=[on_a_grid(outline)]
        ),
        reading=reading,
        sites=sites,
        held_out=held_out,
        fingerprints=_fingerprints(aggregator, settings),
        counts=np.zeros((len(sites), 1, len(Part), len(outline.groups), 2), int),
        adverse=is_adverse(settings.favourable, positive, negatives),
        run=secrets.token_hex(16),
        members=members,
    )


def check_same_sites(aggregator: Aggregator, plan: Plan, setup: Setup) -> None:
    """On resuming. A deployed site checks its own file, against its ledger."""
    now = aggregator.roll_call(), len(aggregator.members), _fingerprints(aggregator, plan.settings)
    if now != (setup.sites, setup.members, setup.fingerprints):
        raise InputError(
            "The sites or their files have changed since this run began, or release 0.2 began it "
            "and read the rows otherwise, so it cannot resume. Restore them, or start again with "
            "--overwrite."
        )


def _fingerprints(aggregator: Aggregator, settings: Settings) -> list[int]:
    """Of a simulation's files. Only the checkpoint holds them, and a finished run has none."""
    found = []
    for path in filter(os.path.isfile, settings.data) if aggregator.one_source else ():
        with open(path, "rb") as file:
            found.append(int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8]))
    if aggregator.one_source and settings.reader_version < 3:
        found += [0] if load_private_sites(settings)[0].read_otherwise else []
    return found
