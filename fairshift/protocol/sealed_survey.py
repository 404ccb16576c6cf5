"""The survey under `secure`: names go out as they are, and all else as terms of a sum."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, get_args

import numpy as np

from fairshift.encoding.agreement import require_same_columns
from fairshift.encoding.backbone import BackboneSurvey, FeatureSums, common_weights
from fairshift.encoding.histogram import MOST_BARS, Histogram, most_bars
from fairshift.encoding.survey import ColumnSums, Survey
from fairshift.errors import Refusal
from fairshift.packing import Arrays, Record
from fairshift.privacy.fixed_point import RAW, Shapes
from fairshift.protocol import cells
from fairshift.settings import Roles, Settings
from fairshift.sites.cohort import role_columns
from fairshift.sites.suspects import Suspect
from fairshift.tables.columns import Kind, key, split_cuts

COVERED: dict[type[Record], str] = {
    Survey: "rows groups positive negative left_out subjects_repeat fingerprint fits decimals "
    "text_label suspects backbone weight_total",
    ColumnSums: "name kinds numbers total squared_deviations histogram serial_numbers categories "
    "categorical",
    BackboneSurvey: "sha256 fits",
    FeatureSums: "rows totals squares",
}
"""The fields that this file carries over. A survey that uses any other is refused."""
_UNUSED = {"held_out": False, "shared_with_held_out": 0}
_SIGNS = get_args(Suspect.model_fields["sign"].annotation)
_MARKS = ".", ","
_LACKING = "a column that has a role is blank, or a weight is 0"
_FINER = 4
"""How many fine cells there are for each bar that a site's histogram may have."""


class Outline(Record):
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
    def of(cls, survey: Survey) -> Self:
        named: dict[str, set[str]] = {key(sums.name): set() for sums in survey.fits[0]}
        for columns in survey.fits:
            for sums in columns:
                named[key(sums.name)].update(sums.categories)
        backbone = survey.backbone
        return cls(
            columns=[sums.name for sums in survey.fits[0]],
            categories={name: sorted(names) for name, names in named.items()},
            groups=sorted(survey.groups),
            positive=sorted(survey.positive),
            negative=sorted(survey.negative),
            backbone=backbone.sha256 if backbone else None,
            features=max(len(sums.totals) for sums in backbone.fits) if backbone else 0,
        )


class Form(Record):
    """The places that every site fills, whether or not it has rows for them."""

    fits: int
    columns: list[str]
    categories: list[list[str]]
    edges: list[np.ndarray]
    """Of each column's cells."""
    features: int

    @classmethod
    def agreed(cls, outlines: Mapping[str, Outline], settings: Settings, fits: int) -> Self:
        require_same_columns({site: own.columns for site, own in outlines.items()})
        if settings.backbone:
            common_weights({site: own.backbone for site, own in outlines.items()})
        every = list(outlines.values())
        return cls(
            fits=fits,
            columns=every[0].columns,
            categories=[
                sorted({name for own in every for name in own.categories.get(key(column), ())})
                for column in every[0].columns
            ],
            edges=[cells.COARSE if settings.bins else np.zeros(0) for _ in every[0].columns],
            features=max(own.features for own in every),
        )

    def refined(self, total: Survey) -> Self | None:
        """With fine cells where the total has numbers, if it has any."""
        most = _FINER * most_bars(_FINER * len(self.columns) or 1)
        by_column = [
            [sums.histogram.bars for sums in per_fit if sums.histogram]
            for per_fit in zip(*total.fits, strict=True)
        ]
        edges = [
            cells.fine_edges(np.concatenate(bars), most) if bars else np.zeros(0)
            for bars in by_column
        ]
        return self.model_copy(update={"edges": edges}) if any(by_column) else None

    def shapes(self, roles: Roles) -> Shapes:
        fits, columns = self.fits, len(self.columns)
        shapes: dict[str, tuple[int, ...]] = {
            "rows": (),
            "left_out": (),
            "subjects_repeat": (),
            "label_is_not_text": (),
            RAW + "fingerprint": (),
            RAW + "weight_total": (cells.SUM_LIMBS,),
            "decimals": (len(self._written(roles)), len(_MARKS)),
            "suspects": (columns, len(_SIGNS)),
            "categorical": (columns,),
            "kinds": (fits, columns, len(Kind)),
            "serial_numbers": (fits, columns),
            "feature_rows": (fits,),
            "feature_totals": (fits, self.features),
            "feature_squares": (fits,),
        }
        for at, (names, edges) in enumerate(zip(self.categories, self.edges, strict=True)):
            shapes[f"categories/{at}"] = fits, len(names)
            shapes[f"{RAW}cells/{at}"] = fits, len(edges) + 1, cells.WORDS
        return shapes

    def filled(self, survey: Survey, roles: Roles) -> Arrays:
        """One site's terms."""
        backbone = survey.backbone.fits if survey.backbone else [FeatureSums()] * self.fits
        _require_covered([survey, *survey.fits[0], *filter(None, [survey.backbone]), *backbone])
        by_key = [{key(sums.name): sums for sums in columns} for columns in survey.fits]
        fits = [[columns[key(name)] for name in self.columns] for columns in by_key]
        suspects = {(key(one.column), one.sign) for one in survey.suspects}
        terms: dict[str, Any] = {
            "rows": survey.rows,
            "left_out": sum(survey.left_out.values()),
            "subjects_repeat": survey.subjects_repeat,
            "label_is_not_text": not survey.text_label,
            RAW + "fingerprint": np.uint64(survey.fingerprint),
            RAW + "weight_total": cells.to_wide(survey.weight_total),
            "decimals": [
                [survey.decimals.get(name) == mark for mark in _MARKS]
                for name in self._written(roles)
            ],
            "suspects": [
                [survey.rows * ((key(name), sign) in suspects) for sign in _SIGNS]
                for name in self.columns
            ],
            "categorical": [sums.categorical for sums in fits[0]],
            "kinds": [[sums.kinds for sums in columns] for columns in fits],
            "serial_numbers": [[sums.serial_numbers for sums in columns] for columns in fits],
            "feature_rows": [sums.rows for sums in backbone],
            "feature_totals": [sums.totals or [0] * self.features for sums in backbone],
            "feature_squares": [sums.squares for sums in backbone],
        }
        for at, per_fit in enumerate(zip(*fits, strict=True)):
            terms[f"categories/{at}"] = [
                [sums.categories.get(name, 0) for name in self.categories[at]] for sums in per_fit
            ]
            terms[f"{RAW}cells/{at}"] = [_in_cells(sums, self.edges[at]) for sums in per_fit]
        return {name: np.reshape(terms[name], shape) for name, shape in self.shapes(roles).items()}

    def read(self, total: Arrays, outlines: Iterable[Outline], settings: Settings) -> Survey:
        """The survey of a site that held every site's rows."""
        every, rows, lacking = list(outlines), int(total["rows"]), int(total["left_out"])
        secret = {"label": settings.label, "attribute": " or ".join(settings.sensitive)}
        marks = zip(self._written(settings), total["decimals"] > 0, strict=True)
        features = zip(
            total["feature_rows"], total["feature_totals"], total["feature_squares"], strict=True
        )
        sums = [FeatureSums(rows=n, totals=own.tolist(), squares=s) for n, own, s in features]
        sha256 = every[0].backbone
        return Survey(
            rows=rows,
            held_out=False,
            groups=[name for own in every for name in own.groups],
            positive=[name for own in every for name in own.positive],
            negative=[name for own in every for name in own.negative],
            left_out={_LACKING: lacking} if lacking else {},
            shared_with_held_out=0,
            subjects_repeat=bool(total["subjects_repeat"]),
            weight_total=cells.from_wide(total[RAW + "weight_total"]),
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
            backbone=BackboneSurvey(sha256=sha256, fits=sums) if sha256 else None,
        )

    def _column(self, total: Arrays, fit: int, at: int) -> ColumnSums:
        counts = zip(self.categories[at], total[f"categories/{at}"][fit], strict=True)
        sums = ColumnSums(
            name=self.columns[at],
            kinds=total["kinds"][fit, at].tolist(),
            categories={name: int(count) for name, count in counts if count},
            categorical=bool(total["categorical"][at]),
        )
        if len(bars := cells.from_cells(total[f"{RAW}cells/{at}"][fit])):
            histogram = Histogram.total([Histogram(level=0, bars=bars)], MOST_BARS)
            mean, sums.squared_deviations = histogram.moments()
            sums.numbers = int(histogram.rows.sum())
            sums.total = mean * sums.numbers
            sums.histogram = histogram if len(self.edges[at]) else None
            sums.serial_numbers = sums.numbers * int(
                total["serial_numbers"][fit, at] == sums.numbers
            )
        return sums

    def _written(self, roles: Roles) -> list[str]:
        """The keys of the columns that may have a decimal mark."""
        named = [*self.columns, *(split_cuts(spec)[0] for spec in role_columns(roles))]
        return sorted(set(map(key, named)))


def _in_cells(sums: ColumnSums, edges: np.ndarray) -> np.ndarray:
    if sums.histogram or not sums.numbers:
        return cells.to_cells(sums.histogram.bars if sums.histogram else np.zeros((0, 3)), edges)
    if len(edges):
        raise Refusal("a run without bins has no cells, which would show each site's mean")
    whole = sums.numbers, sums.total / sums.numbers, sums.squared_deviations
    return cells.to_cells(np.array([whole]), edges)


def _require_covered(records: Iterable[Record]) -> None:
    for record in records:
        for name, field in type(record).model_fields.items():
            unused = _UNUSED.get(name, field.default)
            if name not in COVERED[type(record)].split() and getattr(record, name) != unused:
                raise Refusal(f"its survey's '{name}' cannot be masked")
