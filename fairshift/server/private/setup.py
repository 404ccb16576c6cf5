"""Before a private run. All of it follows from the settings, so it costs no privacy."""

import hashlib
import os
import secrets
from collections.abc import Sequence

import numpy as np

from fairshift.encoding.shared import Reading, SharedEncoding
from fairshift.errors import InputError
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.runs.setup import Setup
from fairshift.server.private.inputs import on_a_grid
from fairshift.settings import Settings
from fairshift.sites.labels import is_adverse
from fairshift.sites.loading import held_out_sites
from fairshift.sites.outline import Outline
from fairshift.sites.row_by_row import load_private_sites
from fairshift.sites.splits import Part
from fairshift.strategies.rule import DecisionRule
from fairshift.tables.columns import Column, key


def set_up_privately(engine: Engine, plan: Plan, sites: list[str], members: int) -> Setup:
    """`members` counts the sites behind the masks, if there are any. Its counts are all 0."""
    settings, outline = plan.settings, Outline.of(plan.settings)
    if isinstance(plan.method, DecisionRule) and plan.method.each_site:
        raise InputError(
            "--epsilon cannot work with --each-site. A site can fit its own rule at home, with "
            "`fairshift adapt`."
        )
    if settings.honest_sites > (members or 1):
        raise InputError(f"honest_sites is {settings.honest_sites}, and there are {members} sites.")
    held_out = sorted(held_out_sites(settings, Column.of_names("site", np.empty(0), sites)))
    values = outline.label.values.spellings
    positive, negatives = list(values[outline.positive]), list(values[~outline.positive])
    negatives.sort(key=lambda name: key(name) not in map(key, settings.negative[:1]))
    training = [site for site in sites if site not in held_out]
    columns = {name: f"number, about {a:g} to {b:g}" for name, (a, b) in outline.numbers.items()}
    columns |= {name: f"{len(own):,} categories" for name, own in outline.categories.items()}
    reading = Reading(
        positive=positive,
        negative=" or ".join(negatives),
        negatives=negatives,
        columns=columns,
        warnings=plan.method.check(
            settings, sites=training, groups=outline.groups, numbers=len(outline.numbers)
        ),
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
        fingerprints=_fingerprints(engine, settings),
        counts=np.zeros((len(sites), 1, len(Part), len(outline.groups), 2), int),
        adverse=is_adverse(settings.favourable, positive, negatives),
        run=secrets.token_hex(16),
        members=members,
    )


def check_same_sites(
    engine: Engine, plan: Plan, setup: Setup, sites: Sequence[str], members: int
) -> None:
    """On resuming. A deployed site checks its own file, against its ledger."""
    now = sites, members, _fingerprints(engine, plan.settings)
    if now != (setup.sites, setup.members, setup.fingerprints):
        raise InputError(
            "The sites or their files have changed since this run began, or release 0.2 began it "
            "and read the rows otherwise, so it cannot resume. Restore them, or start again with "
            "--overwrite."
        )


def _fingerprints(engine: Engine, settings: Settings) -> list[int]:
    """Of a simulation's files. Only the checkpoint holds them, and a finished run has none."""
    found = []
    for path in filter(os.path.isfile, settings.data) if engine.one_source else ():
        with open(path, "rb") as file:
            found.append(int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8]))
    if engine.one_source and settings.reader_version < 3:
        found += [0] if load_private_sites(settings)[0].read_otherwise else []
    return found
