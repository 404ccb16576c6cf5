"""Column statistics under secure aggregation: names go out as they are, and all else as sums."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, get_args

import numpy as np

from fairshift.encoding.backbone import BackboneStatistics, FeatureSums, common_weights
from fairshift.encoding.shared import require_same_columns
from fairshift.encoding.statistics import ColumnStatistics, SiteStatistics
from fairshift.errors import Refusal
from fairshift.packing import Arrays, Record, Shapes
from fairshift.queries import sparse_histograms as sparse
from fairshift.queries.fixed_point import RAW
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack, stacked
from fairshift.settings import Settings
from fairshift.sites.cohort import role_columns
from fairshift.sites.suspects import Suspect
from fairshift.tables.columns import Kind, key, split_cuts

COVERED: dict[type[Record], str] = {
    SiteStatistics: """rows groups positive negative left_out subjects_repeat fingerprint fits
        decimals text_label suspects backbone weight_total""",
    ColumnStatistics: """name kinds numbers total squared_deviations histogram serial_numbers
        categories categorical""",
    BackboneStatistics: "sha256 fits",
    FeatureSums: "rows totals squares",
}
"""The fields that this file carries over. Statistics that use any other are refused."""
_UNUSED = {"held_out": False, "shared_with_held_out": 0}
_SIGNS = get_args(Suspect.model_fields["sign"].annotation)
_MARKS = ".", ","
_LACKING = "a column that has a role is blank, or a weight is 0"


class SiteNames(Record):
    """All that leaves a site unmasked. Lists are sorted, since their order would be the rows'."""

    columns: list[str]
    categories: dict[str, list[str]]
    """By a column's key."""
    groups: list[str]
    positive: list[str]
    negative: list[str]
    backbone: str | None
    """The hash of its weights."""
    features: int

    @classmethod
    def of(cls, statistics: SiteStatistics) -> Self:
        named: dict[str, set[str]] = {key(sums.name): set() for sums in statistics.fits[0]}
        for columns in statistics.fits:
            for sums in columns:
                named[key(sums.name)].update(sums.categories)
        backbone = statistics.backbone
        return cls(
            columns=[sums.name for sums in statistics.fits[0]],
            categories={name: sorted(names) for name, names in named.items()},
            groups=sorted(statistics.groups),
            positive=sorted(statistics.positive),
            negative=sorted(statistics.negative),
            backbone=backbone.sha256 if backbone else None,
            features=max(len(sums.totals) for sums in backbone.fits) if backbone else 0,
        )


class ColumnSums(Query):
    """A site's statistics, in places that every site fills whether or not it has rows for them."""

    kind: Literal["columns"] = "columns"
    fits: int
    columns: list[str]
    categories: list[list[str]]
    sketches: bool
    """Whether the columns have histograms."""
    features: int
    written: list[str]
    """The keys of the columns that may have a decimal mark."""

    @classmethod
    def agreed(cls, names: Mapping[str, SiteNames], settings: Settings, fits: int) -> Self:
        require_same_columns({site: own.columns for site, own in names.items()})
        if settings.backbone:
            common_weights({site: own.backbone for site, own in names.items()})
        every = list(names.values())
        roles = [split_cuts(spec)[0] for spec in role_columns(settings, needs_label=False)]
        return cls(
            fits=fits,
            columns=every[0].columns,
            categories=[
                sorted({name for own in every for name in own.categories.get(key(column), ())})
                for column in every[0].columns
            ],
            sketches=bool(settings.bins),
            features=max(own.features for own in every),
            written=sorted(set(map(key, [*every[0].columns, *roles]))),
        )

    def shapes(self, request: Request) -> Shapes:
        fits, columns = self.fits, len(self.columns)
        shapes: dict[str, tuple[int, ...]] = {
            "rows": (),
            "left_out": (),
            "subjects_repeat": (),
            "label_is_not_text": (),
            RAW + "fingerprint": (),
            RAW + "weight_total": (sparse.SUM_LIMBS,),
            "decimals": (len(self.written), len(_MARKS)),
            "suspects": (columns, len(_SIGNS)),
            "categorical": (columns,),
            "kinds": (fits, columns, len(Kind)),
            "serial_numbers": (fits, columns),
            RAW + "moments": (fits, columns, sparse.BUCKET_WORDS),
            "feature_rows": (fits,),
            "feature_totals": (fits, self.features),
            "feature_squares": (fits,),
        }
        if self.sketches:
            shapes[RAW + "sketches"] = fits, columns, *sparse.SKETCH
        for at, names in enumerate(self.categories):
            shapes[f"categories/{at}"] = fits, len(names)
        return shapes

    def compute(self, stack: Stack) -> Arrays:
        per_site, shapes = stack.holdings.column_statistics(self.fits), self.shapes(stack.request)
        return stacked([self._filled(per_site[site], shapes) for site in stack.sites])

    def _filled(self, statistics: SiteStatistics, shapes: Shapes) -> Arrays:
        backbone = statistics.backbone.fits if statistics.backbone else [FeatureSums()] * self.fits
        _require_covered(
            [statistics, *statistics.fits[0], *filter(None, [statistics.backbone]), *backbone]
        )
        fits = _in_order(statistics, self.columns)
        suspects = {(key(one.column), one.sign) for one in statistics.suspects}
        terms: dict[str, Any] = {
            "rows": statistics.rows,
            "left_out": sum(statistics.left_out.values()),
            "subjects_repeat": statistics.subjects_repeat,
            "label_is_not_text": not statistics.text_label,
            RAW + "fingerprint": np.uint64(statistics.fingerprint),
            RAW + "weight_total": sparse.to_wide(statistics.weight_total),
            "decimals": [
                [statistics.decimals.get(name) == mark for mark in _MARKS] for name in self.written
            ],
            "suspects": [
                [statistics.rows * ((key(name), sign) in suspects) for sign in _SIGNS]
                for name in self.columns
            ],
            "categorical": [sums.categorical for sums in fits[0]],
            "kinds": [[sums.kinds for sums in columns] for columns in fits],
            "serial_numbers": [[sums.serial_numbers for sums in columns] for columns in fits],
            RAW + "moments": sparse.to_bucket_words(_whole(fits)),
            "feature_rows": [sums.rows for sums in backbone],
            "feature_totals": [sums.totals or [0] * self.features for sums in backbone],
            "feature_squares": [sums.squares for sums in backbone],
        }
        for at, per_fit in enumerate(zip(*fits, strict=True)):
            terms[f"categories/{at}"] = [
                [sums.categories.get(name, 0) for name in self.categories[at]] for sums in per_fit
            ]
        if self.sketches:
            sketches = [sparse.sketch(sums.histogram) for columns in fits for sums in columns]
            terms[RAW + "sketches"] = np.array(sketches, np.uint64)
        return {name: np.reshape(terms[name], shape) for name, shape in shapes.items()}

    def read(self, total: Arrays, names: Iterable[SiteNames], settings: Settings) -> SiteStatistics:
        """The statistics of a site that held every site's rows."""
        every, rows, lacking = list(names), int(total["rows"]), int(total["left_out"])
        secret = {"label": settings.label, "attribute": " or ".join(settings.sensitive)}
        marks = zip(self.written, total["decimals"] > 0, strict=True)
        features = zip(
            total["feature_rows"], total["feature_totals"], total["feature_squares"], strict=True
        )
        sums = [FeatureSums(rows=n, totals=own.tolist(), squares=s) for n, own, s in features]
        sha256 = every[0].backbone
        return SiteStatistics(
            rows=rows,
            held_out=False,
            groups=[name for own in every for name in own.groups],
            positive=[name for own in every for name in own.positive],
            negative=[name for own in every for name in own.negative],
            left_out={_LACKING: lacking} if lacking else {},
            shared_with_held_out=0,
            subjects_repeat=bool(total["subjects_repeat"]),
            weight_total=sparse.from_wide(total[RAW + "weight_total"]),
            fingerprint=int(total[RAW + "fingerprint"]),
            fits=[
                [self._column(total, fit, at) for at in range(len(self.columns))]
                for fit in range(self.fits)
            ],
            decimals={name: _MARKS[used.argmax()] for name, used in marks if used.sum() == 1},
            text_label=not total["label_is_not_text"],
            suspects=[
                Suspect(
                    column=self.columns[at], sign=_SIGNS[sign], of=secret.get(_SIGNS[sign]) or ""
                )
                for at, sign in np.argwhere(total["suspects"] >= rows / 2)
            ],
            backbone=BackboneStatistics(sha256=sha256, fits=sums) if sha256 else None,
        )

    def _column(self, total: Arrays, fit: int, at: int) -> ColumnStatistics:
        counts = zip(self.categories[at], total[f"categories/{at}"][fit], strict=True)
        sums = ColumnStatistics(
            name=self.columns[at],
            kinds=total["kinds"][fit, at].tolist(),
            categories={name: int(count) for name, count in counts if count},
            categorical=bool(total["categorical"][at]),
        )
        for numbers, mean, deviations in sparse.from_bucket_words(
            total[RAW + "moments"][fit, [at]]
        ):
            sums.numbers, sums.total = int(numbers), float(mean * numbers)
            sums.squared_deviations = float(deviations)
            sums.serial_numbers = sums.numbers * int(
                total["serial_numbers"][fit, at] == sums.numbers
            )
        return sums


class ColumnHistograms(Query):
    """The histograms of the columns that have numbers, in tables of the size that they need."""

    kind: Literal["column_histograms"] = "column_histograms"
    fits: int
    columns: list[str]
    tables: list[list[sparse.LookupTable | None]]
    """By fit and column."""

    @classmethod
    def after(cls, sums: ColumnSums, total: Arrays) -> Self | None:
        sketches = list(total[RAW + "sketches"]) if sums.sketches else []
        tables = [list(map(sparse.LookupTable.for_sketch, columns)) for columns in sketches]
        wanted = any(map(any, tables))
        return cls(fits=sums.fits, columns=sums.columns, tables=tables) if wanted else None

    def shapes(self, request: Request) -> Shapes:
        return {name: table.shape for name, table, _ in self._places()}

    def compute(self, stack: Stack) -> Arrays:
        per_site = stack.holdings.column_statistics(self.fits)
        return stacked([self._filled(per_site[site]) for site in stack.sites])

    def _filled(self, statistics: SiteStatistics) -> Arrays:
        fits = _in_order(statistics, self.columns)
        return {
            name: table.filled(fits[fit][at].histogram) for name, table, (fit, at) in self._places()
        }

    def complete(self, statistics: SiteStatistics, total: Arrays) -> None:
        for name, table, (fit, at) in self._places():
            statistics.fits[fit][at].histogram = table.read(total[name])

    def _places(self) -> list[tuple[str, sparse.LookupTable, tuple[int, int]]]:
        return [
            (f"{RAW}{fit}/{at}", table, (fit, at))
            for fit, columns in enumerate(self.tables)
            for at, table in enumerate(columns)
            if table
        ]


def _in_order(statistics: SiteStatistics, names: list[str]) -> list[list[ColumnStatistics]]:
    by_key = [{key(sums.name): sums for sums in columns} for columns in statistics.fits]
    return [[columns[key(name)] for name in names] for columns in by_key]


def _whole(fits: list[list[ColumnStatistics]]) -> np.ndarray:
    """Each column's numbers as one bucket."""
    whole = [
        (sums.numbers, sums.total / max(sums.numbers, 1), sums.squared_deviations)
        for columns in fits
        for sums in columns
    ]
    return np.reshape(whole, (-1, 3))


def _require_covered(records: Iterable[Record]) -> None:
    for record in records:
        for name, field in type(record).model_fields.items():
            unused = _UNUSED.get(name, field.default)
            if name not in COVERED[type(record)].split() and getattr(record, name) != unused:
                raise Refusal(f"the '{name}' of its column statistics cannot be masked")
