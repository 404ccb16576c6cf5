"""Sites' rows, encoded and laid out for quick batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fairshift.datasets.images import ImageSet
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.encoding.shared import UNNAMED_GROUP, SharedEncoding
from fairshift.encoding.weights import TICKS, lengths, line
from fairshift.sites.loading import Site, Source
from fairshift.sites.row_by_row import PrivateSite
from fairshift.sites.scored import ScoredSource
from fairshift.sites.splits import Part
from fairshift.tables.columns import key
from fairshift.tables.groups import positions

Features = TableFeatures | ImageSet


@dataclass(frozen=True)
class EncodedRows:
    """Rows in order of fit, site, part and cell. A cell is a (group, label), as 2·group + label."""

    features: Features
    cells: np.ndarray
    sites: dict[str, int]
    counts: np.ndarray
    """Rows by (fit, site, part, group, label)."""
    starts: np.ndarray
    """The first row of each (fit, site, part)."""
    subjects: np.ndarray | None = None
    """Equal numbers for the rows of one person."""
    weights: np.ndarray | None = None
    """With a mean of about 1 over the federation."""
    images: ImageSet | None = None
    """Those behind `features`, whether these are their pixels or a backbone's features."""
    decisions: np.ndarray | None = None
    """If a user's own model has made them already."""
    draws: np.ndarray | None = None
    """Each row's number in a lottery."""

    @classmethod
    def encode(cls, sites: Sequence[Site], shared_encoding: SharedEncoding) -> Self:
        source, groups = sites[0].source, shared_encoding.all_groups
        layouts = [lay_out(sites, groups, fold) for fold in range(len(shared_encoding.encodings))]
        chosen, cells, counts = zip(*layouts, strict=True)
        images = source.images.select(np.concatenate(chosen)) if source.images else None
        if images is not None and not source.settings.backbone:
            features: Features = images
        elif isinstance(source, ScoredSource):
            features = TableFeatures.of_numbers(source.scores[chosen[0]])
        else:
            fits = zip(shared_encoding.encodings, chosen, strict=True)
            features = TableFeatures.join([_encoded(source, *fit) for fit in fits])
        names = [site.name for site in sites]
        rows = cls.of(features, np.concatenate(cells), names, np.stack(counts))
        subject = source.cohort.subject
        subjects = subject.codes[np.concatenate(chosen)].astype(np.int64) if subject else None
        weights = _weights(source, shared_encoding, np.concatenate(chosen))
        if isinstance(source, ScoredSource) and source.decisions is not None:
            rows = replace(rows, decisions=source.decisions[chosen[0]])
        if isinstance(source, ScoredSource) and source.draws is not None:
            rows = replace(rows, draws=source.draws[chosen[0]])
        return replace(rows, subjects=subjects, weights=weights, images=images)

    @classmethod
    def encode_privately(
        cls,
        sites: Sequence[PrivateSite],
        encode: Callable[[PrivateSite, np.ndarray], TableFeatures],
        groups: int,
    ) -> Self:
        """Each person weighs 1, which is shared among their rows."""
        pieces, cells, counts, weights, people = [], [], [], [], []
        for site in sites:
            own = site.rows
            order, own_counts = in_order(0, 1, site.parts[own], site.cells[own], groups)
            rows = own[order]
            _, person, visits = np.unique(
                site.people[rows], return_inverse=True, return_counts=True
            )
            pieces.append(encode(site, rows))
            cells.append(site.cells[rows])
            counts.append(own_counts)
            weights.append(1 / visits[person])
            people.append(person)
        features, names = TableFeatures.join(pieces), [site.name for site in sites]
        encoded = cls.of(features, np.concatenate(cells), names, np.concatenate(counts)[None])
        return replace(encoded, weights=np.concatenate(weights), subjects=np.concatenate(people))

    @classmethod
    def of(
        cls, features: Features, cells: np.ndarray, sites: Sequence[str], counts: np.ndarray
    ) -> Self:
        sizes = counts.sum(axis=(-1, -2))
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        return cls(features, cells, {name: at for at, name in enumerate(sites)}, counts, starts)

    @cached_property
    def line(self) -> np.ndarray | None:
        return None if self.weights is None else line(self.weights)

    @cached_property
    def masses(self) -> np.ndarray:
        """As `counts`, with each row at its weight."""
        return self.counts if self.line is None else lengths(self.line, self.counts) / TICKS

    def weights_of(self, chosen: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[chosen]

    def select(
        self, fold: int, sites: Sequence[str], parts: Sequence[Part]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of these sites and parts, and for each row the number of its (site, part)."""
        wanted = np.ix_([self.sites[name] for name in sites], parts)
        sizes = self.counts[fold][wanted].sum(axis=(-1, -2)).ravel()
        owners = np.repeat(np.arange(len(sizes)), sizes)
        shifts = self.starts[fold][wanted].ravel() - (sizes.cumsum() - sizes)
        return np.arange(len(owners)) + shifts[owners], owners


def lay_out(
    sites: Sequence[Site], groups: Sequence[str], fold: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one fit: the source's rows in order, their cells, and the counts."""
    source = sites[0].source
    rows = np.concatenate([site.rows for site in sites])
    owners = np.repeat(np.arange(len(sites)), [len(site.rows) for site in sites])
    parts = np.concatenate([site.parts(fold) for site in sites])
    cells = 2 * _group_numbers(source, groups)[rows] + source.cohort.labels[rows]
    order, counts = in_order(owners, len(sites), parts, cells, len(groups))
    return rows[order], cells[order], counts


def in_order(
    owners: np.ndarray | int, sites: int, parts: np.ndarray, cells: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The order by site, part and cell, and the counts by (site, part, group, label)."""
    shape = sites, len(Part), groups, 2
    places = (owners * len(Part) + parts.astype(np.int64)) * 2 * groups + cells
    counts = np.bincount(places, minlength=int(np.prod(shape))).reshape(shape)
    return np.argsort(places, kind="stable"), counts


def count(
    sites: Sequence[Site], shared_encoding: SharedEncoding, fold: int, *, in_ticks: bool = False
) -> np.ndarray:
    """Rows, or their ticks, by (site, part, group, label)."""
    chosen, _, counts = lay_out(sites, shared_encoding.all_groups, fold)
    weights = _weights(sites[0].source, shared_encoding, chosen) if in_ticks else None
    return counts if weights is None else lengths(line(weights), counts)


def _weights(
    source: Source, shared_encoding: SharedEncoding, rows: np.ndarray
) -> np.ndarray | None:
    weights = source.cohort.weights
    return None if weights is None else weights[rows] / shared_encoding.mean_weight


def _encoded(source: Source, encoding: Encoding, rows: np.ndarray) -> TableFeatures:
    if encoding.backbone and source.images:
        # The site's own setting, which its owner has allowed, and never the server's name.
        values = encoding.backbone.encode(source.images, rows, source.settings.backbone)
        return TableFeatures.of_numbers(values)
    return encoding.encode(lambda name: source.inputs[key(name)], rows)


def _group_numbers(source: Source, groups: Sequence[str]) -> np.ndarray:
    group = source.cohort.group
    if isinstance(source, ScoredSource) and UNNAMED_GROUP not in groups:
        return positions(group, groups)  # A stored model may spell a number otherwise.
    numbers = pd.Index([key(name) for name in groups]).get_indexer(group.keys)
    if UNNAMED_GROUP in groups:
        numbers[numbers < 0] = groups.index(UNNAMED_GROUP)
    return np.take(numbers, group.codes)
