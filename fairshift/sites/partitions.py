"""Dealing one table's rows to simulated sites."""

import numpy as np

from fairshift import limits, seeds
from fairshift.errors import InputError

DIRICHLET_STARTING_ROWS = 20


def deal(groups: np.ndarray, clients: int, partition: str, seed: int) -> np.ndarray:
    """Each row's site.

    Dirichlet gives each site 20 rows, then spreads the rest of each group by a single draw,
    so that no site is empty and nothing is ever drawn again.
    """
    least = limits.MIN_SITE_ROWS if partition == "iid" else DIRICHLET_STARTING_ROWS
    if len(groups) < clients * least:
        raise InputError(
            f"{len(groups):,} rows are too few for {clients:,} clients: the {partition} partition "
            f"gives each at least {least}. Lower --clients."
        )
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
