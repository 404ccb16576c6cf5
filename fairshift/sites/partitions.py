"""Dealing one table's rows to simulated sites."""

import math

import numpy as np
import pandas as pd

from fairshift import limits, seeds
from fairshift.errors import InputError

DIRICHLET_STARTING_ROWS = 20


def deal(
    groups: np.ndarray, clients: int, partition: str, seed: int, people: np.ndarray | None = None
) -> np.ndarray:
    """Each row's site. A person's rows stay together, if the people are enough to go round.

    Dirichlet gives each site 20 rows, then spreads the rest of each group by a single draw,
    so that no site is empty and nothing is ever drawn again.
    """
    least = limits.MIN_SITE_ROWS if partition == "iid" else DIRICHLET_STARTING_ROWS
    if len(groups) < clients * least:
        raise InputError(
            f"{len(groups):,} rows are too few for {clients:,} clients: the {partition} partition "
            f"gives each at least {least}. Lower --clients."
        )
    if people is not None:
        _, first_row, person, visits = np.unique(
            people, return_index=True, return_inverse=True, return_counts=True
        )
        # The people that a site starts with may happen to have few rows.
        for starting in (math.ceil(least / visits.mean()), least):
            sites = _deal(groups[first_row], clients, partition, seed, starting)
            if np.bincount(sites, visits, clients).min() >= least:
                return sites[person]
    return _deal(groups, clients, partition, seed, least)


def _deal(groups: np.ndarray, clients: int, partition: str, seed: int, least: int) -> np.ndarray:
    random = seeds.stream(seed, "partition")
    shuffled = random.permutation(len(groups))
    sites = np.empty(len(groups), np.int64)
    sites[shuffled] = np.arange(len(groups)) % clients
    if partition != "iid":
        rest = shuffled[clients * least :]
        for group in np.unique(groups):
            rows = rest[groups[rest] == group]
            shares = random.dirichlet(np.full(clients, float(partition.partition(":")[2])))
            ends = np.cumsum(shares)[:-1] * len(rows)
            sites[rows] = np.searchsorted(ends, np.arange(len(rows)) + 0.5)
    return sites


def draw(
    people: np.ndarray, groups: np.ndarray, clients: int, partition: str, seed: int
) -> np.ndarray:
    """Each row's site from its own number and group, so that no row moves another."""
    salt = np.uint64(seeds.derive(seed, "partition"))
    places = pd.util.hash_array(people.astype(np.uint64) ^ salt) / 2.0**64
    sites = np.empty(len(groups), np.int64)
    for group in np.unique(groups):
        shares = np.full(clients, 1 / clients)
        if partition != "iid":
            random = seeds.stream(seed, "partition", str(group))
            shares = random.dirichlet(np.full(clients, float(partition.partition(":")[2])))
        sites[groups == group] = shares.cumsum()[:-1].searchsorted(places[groups == group])
    return sites


def names(clients: int) -> list[str]:
    return [f"client-{number:0{len(str(clients))}}" for number in range(1, clients + 1)]
