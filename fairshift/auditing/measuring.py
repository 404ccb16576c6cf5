"""From people and a model's outputs to the figures that audit, adapt and repair share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairshift import limits
from fairshift.auditing.outputs import Outputs
from fairshift.auditing.pairs import among_large_groups
from fairshift.auditing.settings import FileSettings
from fairshift.auditing.withholding import withhold_for_labels, withhold_for_scores
from fairshift.criteria import Criterion
from fairshift.encoding.group_warnings import doubtful_groups
from fairshift.encoding.warnings import REPEATED_SUBJECTS
from fairshift.metrics.figures import Ranking
from fairshift.metrics.histograms import by_rank, score_bands
from fairshift.metrics.summary import MOST_SITES_WITH_INTERVALS, summarize
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge
from fairshift.runs.results import versions
from fairshift.sites.cohort import Cohort, blank_warnings
from fairshift.tables.columns import Column, row_hashes

ONLY_SITE = "all"


@dataclass(frozen=True)
class Measured:
    cohort: Cohort
    outputs: Outputs
    settings: FileSettings
    stand_ins: np.ndarray
    """In place of unknown labels: the decisions beside which a model may be near constant."""

    @cached_property
    def adverse(self) -> bool:
        """As in a column of decisions, 0 stands for the negative, unless it is the positive."""
        values, favourable = self.outputs.values, self.settings.favourable
        if favourable == "0":
            values = values._replace(negative=["0"])
        return values.is_adverse(favourable)

    @cached_property
    def groups(self) -> list[str]:
        return _in_order(self.cohort.group)

    @cached_property
    def judge(self) -> Judge | None:
        budget = self.settings.limit(self.adverse)
        return budget and Judge(budget, self.groups, self.settings.min_group)

    @cached_property
    def sites(self) -> dict[str, Tally]:
        site, groups = self.cohort.site, len(self.groups)
        names = list(site.spellings) if site else [ONLY_SITE]
        limits.enforce_sites(len(names), groups, listed=True)
        owners = site.codes.astype(np.int64) if site else 0
        tally = self._tally(owners * groups + self.cohort.group_ranks, (len(names), groups))
        return {name: tally[at] for name, at in sorted(zip(names, range(len(names)), strict=True))}

    @cached_property
    def total(self) -> Tally:
        return Tally(sums=np.sum([site.sums for site in self.sites.values()], 0))

    def metrics(self, columns: Sequence[Column]) -> dict[str, Any]:
        """All but the verdict. The `columns` make the fingerprint."""
        summary, values = self._summary(self.sites, self.groups), self.outputs.values
        if self._ranked:
            summary["test"] |= self._ranking.over(summary["test"])
            for name, ranking in self._site_rankings():
                summary["sites"][name] |= ranking.over(summary["sites"][name])
        summary["test"]["large_groups"] = self._among_large(self.total, self.groups)
        if 1 < len(self.sites) <= MOST_SITES_WITH_INTERVALS:
            for name, tally in self.sites.items():
                summary["sites"][name]["large_groups"] = self._among_large(tally, self.groups)
        return {
            "criterion": self._criterion,
            "labelled": self.cohort.labelled,
            **summary,
            "score_bands": self._score_bands(),
            "attributes": self._attributes(),
            "budget": None,
            "warnings": _warnings(self.cohort, self.settings, summary["test"]),
            "data": {
                "positive": values.positive,
                "negative": " or ".join(values.negative) or "any other value",
                "columns": self.outputs.readings,
                **({"decisions": spelled._asdict()} if (spelled := self.outputs.spelled) else {}),
                "fingerprint": f"{int(row_hashes(columns).sum()):016x}",
            },
            "versions": versions(),
        }

    @property
    def _criterion(self) -> Criterion | None:
        if self.judge:
            return self.judge.budget.criterion
        return None if self.cohort.labelled else "dp"

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct scores, and each row's place among them."""
        assert self.outputs.scores is not None
        return np.unique(self.outputs.scores, return_inverse=True)

    @property
    def _ranked(self) -> bool:
        return self.cohort.labelled and self.outputs.scores is not None

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking.of(self._ranks[1], self.cohort.labels, self.cohort.weights)

    def _site_rankings(self) -> Iterator[tuple[str, Ranking]]:
        site, labels, weights = self.cohort.site, self.cohort.labels, self.cohort.weights
        if not site:
            yield ONLY_SITE, self._ranking
            return
        by_site = np.split(site.codes.argsort(kind="stable"), np.bincount(site.codes).cumsum()[:-1])
        for name, rows in zip(site.spellings, by_site, strict=True):
            ranks = np.unique(self._ranks[1][rows], return_inverse=True)[1]
            yield name, Ranking.of(ranks, labels[rows], None if weights is None else weights[rows])

    def _score_bands(self) -> dict[str, Any] | None:
        """On the scores' own scale, which the tallies' histograms may not have."""
        if self.outputs.scores is None:
            return None
        distinct, codes = self._ranks
        rows = float(self.total.rows.sum() * self.total.worth(None))
        return score_bands(distinct, np.bincount(codes, self.cohort.weights), rows)

    def _attributes(self) -> dict[str, Any]:
        """Each by itself, where the groups are the intersections of several."""
        found = {}
        for column in self.cohort.attributes if len(self.cohort.attributes) > 1 else ():
            groups = _in_order(column)
            tally = self._tally(column.keys.argsort().argsort()[column.codes], (len(groups),))
            figures = self._summary({ONLY_SITE: tally}, groups)["test"]
            if self._ranked:
                figures |= self._ranking.over(figures)
            found[column.name] = figures | {"large_groups": self._among_large(tally, groups)}
        return found

    def _among_large(self, tally: Tally, groups: list[str]) -> dict[str, Any]:
        least, labelled = self.settings.min_group, self.cohort.labelled
        return among_large_groups(
            tally, groups, adverse=self.adverse, min_group=least, labelled=labelled
        )

    def _summary(self, sites: dict[str, Tally], groups: list[str]) -> dict[str, Any]:
        criterion, least = self._criterion or "eo", self.settings.min_group
        summary = summarize(sites, groups, criterion, adverse=self.adverse, min_group=least)
        if not self.outputs.probabilities:
            withhold_for_scores(summary, ranked=self.outputs.scores is not None)
        if not self.cohort.labelled:
            withhold_for_labels(summary)
        return summary

    @cached_property
    def _scores(self) -> np.ndarray:
        outputs = self.outputs
        if outputs.scores is None:
            return outputs.decisions.astype(float)
        return outputs.scores if outputs.probabilities else by_rank(outputs.scores)

    def _tally(self, places: np.ndarray, shape: tuple[int, ...]) -> Tally:
        cohort, weights = self.cohort, self.cohort.weights
        return Tally.of(
            self._scores,
            self.outputs.decisions,
            2 * places + (cohort.labels if cohort.labelled else self.stand_ins),
            shape,
            histogram=self.outputs.scores is not None,
            weights=None if weights is None else weights / weights.mean(),
        )


def _in_order(groups: Column) -> list[str]:
    return list(groups.spellings[groups.keys.argsort()])


def _warnings(cohort: Cohort, settings: FileSettings, figures: dict[str, Any]) -> list[str]:
    rows = dict(zip(cohort.group.spellings, np.bincount(cohort.group.codes).tolist(), strict=True))
    warnings = blank_warnings(cohort.left_out) + doubtful_groups(rows, settings.sensitive)
    if len(cohort.group.keys) < 2:
        warnings.append(f"'{cohort.group.name}' has one group only, so every gap is undefined.")
    if figures["intervals"].get("auroc", [0, 1])[1] < 0.5:
        warnings.append(
            "Negative rows score higher than positive ones. A higher score must stand for the "
            "value given as --positive."
        )
    elif figures["intervals"].get("balanced_accuracy", [0, 1])[1] < 0.5:
        warnings.append(
            "Negative rows get more positive decisions than positive ones. A positive decision "
            "must stand for the value given as --positive."
        )
    return warnings + [REPEATED_SUBJECTS] * cohort.subjects_repeat + list(figures["notes"])
