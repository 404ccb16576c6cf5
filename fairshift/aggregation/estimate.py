"""An aggregator's answer to a request."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from fairshift.errors import RunError, listing
from fairshift.packing import Arrays, Record
from fairshift.queries.query import Request

DIVERGED = "its reply holds NaN or infinity"
LARGEST_TERM = 1e30
"""A larger one counts as infinite, since it could overflow the model's precision."""


class Estimate(Record):
    """The total of some sites' arrays, and the noise in it."""

    sites: list[str] = []
    values: list[Arrays] = []
    """For each query. Where it is asked by site, the first dimension follows `sites`."""
    noise_std: float = 0.0
    """Of each value."""
    left_out: dict[str, str] = {}
    """Why each other site that was asked is not in it."""

    @property
    def value(self) -> Arrays:
        """Of a request with one query."""
        (value,) = self.values
        return value

    @classmethod
    def of(cls, request: Request, terms: list[Arrays]) -> Self:
        """From each site's arrays, as (site, ...). One site's NaN must not spoil the total."""
        sites = np.array(request.sites, object)
        arrays = [array.reshape(len(sites), -1) for own in terms for array in own.values()]
        sound = np.all(list(map(is_finite, arrays)), 0)
        values = []
        for query, own in zip(request.queries, terms, strict=True):
            kept = own if sound.all() else {name: own[name][sound] for name in own}
            if query.kind not in request.by_site:
                kept = {name: np.asarray(kept[name].sum(0, np.float64)) for name in kept}
            values.append(kept)
        left_out = dict.fromkeys(sites[~sound], DIVERGED)
        return cls(sites=list(sites[sound]), values=values, left_out=left_out)

    @classmethod
    def sum(cls, request: Request, estimates: Iterable[Self]) -> Self:
        """In float64 and in the order given, holding one estimate at a time."""
        whole = cls(values=[{} for _ in request.queries])
        apart: dict[tuple[int, str], list[np.ndarray]] = {}
        for estimate in estimates:
            whole.sites += estimate.sites
            whole.left_out |= estimate.left_out
            for at, query in enumerate(request.queries):
                for name, array in estimate.values[at].items():
                    if query.kind in request.by_site:
                        apart.setdefault((at, name), []).append(array)
                    else:
                        whole.values[at].setdefault(name, np.zeros(array.shape))[...] += array
        by_name = np.argsort(np.array(whole.sites, object))
        whole.sites.sort()
        for (at, name), arrays in apart.items():
            whole.values[at][name] = np.concatenate(arrays)[by_name]
        return whole


def is_finite(values: np.ndarray) -> np.ndarray:
    """Along the last dimension."""
    return np.asarray(abs(values).max(-1, initial=0) < LARGEST_TERM)


class SitesAbsent(RunError):
    """A masked sum lacks these sites, each for its reason."""

    absent: Mapping[str, str]


def describe_absences(left_out: Mapping[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for site, reason in sorted(left_out.items()):
        by_reason.setdefault(reason, []).append(site)
    return "; ".join(f"{listing(sites)} ({reason})" for reason, sites in by_reason.items())
