"""From a tally, exact or noisy, to its metrics."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from fairshift.criteria import (
    GAP_KEYS,
    PRECISION_GAP,
    Compared,
    by_rate,
    impact_ratio,
    ratio,
    value_range,
)
from fairshift.metrics import histograms, intervals
from fairshift.metrics.noisy import NoisyTally, noisy_auroc
from fairshift.metrics.rates import count_metrics, group_fractions, score_gaps, score_metrics
from fairshift.metrics.tally import Tally
from fairshift.metrics.values import Among, GroupMetrics, Interval, Metrics
from fairshift.notices import Notice

SMALL_CELL = 30
NEAR_CONSTANT_SHARE = 0.1
"""A model is near constant if its rarer decision is below this share of that label's rate."""
CRITERION_OF: dict[str, Compared] = {gap: criterion for criterion, gap in GAP_KEYS.items()}
CRITERION_OF |= {"impact_ratio": "dp", PRECISION_GAP: "ppv"}

Outputs = Literal["probabilities", "scores", "decisions"]
Values = dict[str, float | None]

_DISTANCES = "mean_distance", "earth_movers_distance"
_DISTANCES_OF_POSITIVES = "mean_distance_opportunity", "earth_movers_distance_opportunity"
_NEED_PROBABILITIES = (
    *("cross_entropy", "brier", "observed_over_expected", "mean_score"),
    *_DISTANCES,
    *_DISTANCES_OF_POSITIVES,
)
_NEED_SCORES = *_NEED_PROBABILITIES, "auroc", "auprc"
_NEED_NO_LABELS = "share", "selection_rate", "mean_score", GAP_KEYS["dp"], "impact_ratio"
_COMPARED_LABELS = {
    (GAP_KEYS["eo"], "equalized_odds_max", *_DISTANCES): (0, 1),
    (GAP_KEYS["eopp"], *_DISTANCES_OF_POSITIVES): (1,),
    (GAP_KEYS["fpr"],): (0,),
}
_LABELS = "negative", "positive"


class Ranking(NamedTuple):
    """The AUROC and average precision, from another source than a tally's histogram."""

    areas: Values
    interval: np.ndarray
    """Of the AUROC."""

    @classmethod
    def of(
        cls,
        ranks: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None,
        subjects: np.ndarray | None = None,
    ) -> Self:
        """With no bins, for rows in one place. `ranks` number the distinct scores upwards."""
        weights = np.ones(len(ranks)) if weights is None else weights / weights.mean()
        masses = np.bincount(2 * ranks + labels, weights, 2 * ranks.max() + 2).reshape(-1, 2).T
        places, none = histograms.placements(masses.sum(0))[ranks], np.zeros(len(ranks), bool)
        tally = Tally.of(
            places, none, labels, (1,), histogram=False, weights=weights, subjects=subjects
        )
        return cls.of_masses(masses, tally.worth(0, "scores"))

    @classmethod
    def of_masses(cls, masses: np.ndarray, worth: np.ndarray) -> Self:
        """From the weight by (label, ascending bin), and the people that each label's is worth."""
        return cls(_plain(histograms.areas(masses)), intervals.for_auroc(masses * worth[:, None]))

    @classmethod
    def of_release(cls, histogram: np.ndarray, noise_std: float) -> Self:
        """From noisy counts of the scores, as (label, bin)."""
        area, interval = noisy_auroc(histogram, noise_std)
        return cls({"auroc": area}, interval)


@dataclass(frozen=True)
class Meter:
    """Computes the metrics of tallies that have these groups."""

    groups: Sequence[str]
    criterion: Compared = "eo"
    """A group is small if a rate that this compares rests on few of its rows."""
    min_group: int = 1
    """It is also small with fewer rows than this."""
    adverse: bool = False
    """Whether the favourable decision is the negative one."""
    labelled: bool = True
    outputs: Outputs = "probabilities"
    reference: str | None = None
    """The group that the others' impact ratios are over, if it is not the most favoured."""
    has_capacity: bool = False
    """Whether the share selected was chosen, so that a small one is no fault."""

    def metrics(
        self, tally: Tally, ranking: Ranking | None = None, *, with_intervals: bool = True
    ) -> Metrics:
        """A metric that the rows cannot give is None, and `undefined` says why."""
        rates = ratio(*intervals.favoured(tally, adverse=self.adverse))
        reference = self._reference(rates, tally.counts.sum(1))
        values = headline(tally) | _plain(
            {
                "impact_ratio": impact_ratio(rates),
                PRECISION_GAP: value_range(tally.rates("ppv")[0]),
                "base_rate": ratio(tally.rows[:, 1].sum(), tally.rows.sum()),
                "selection_rate": ratio(tally.selected.sum(), tally.rows.sum()),
            }
        )
        if tally.histogram is not None:
            values |= _plain(histograms.metrics(tally.histogram))
        by_group = {name: ratio(*fraction) for name, fraction in group_fractions(tally).items()}
        by_group |= score_metrics(tally, 1)
        by_group["impact_ratio"] = rates / (np.nan if reference is None else rates[reference])

        withheld = self._withheld(tally, [*values, *by_group])
        values |= dict.fromkeys(name for name in withheld if name in Metrics.model_fields)
        by_group |= {name: np.full(len(rates), np.nan) for name in by_group if name in withheld}
        ends = intervals.overall(tally, adverse=self.adverse) if with_intervals else {}
        group_ends = {}
        if with_intervals:
            group_ends = intervals.for_groups(tally, reference, adverse=self.adverse)
        if ranking:
            values |= ranking.areas
            ends |= {"auroc": ranking.interval} if with_intervals else {}

        groups = {}
        for at, name in enumerate(self.groups):
            own = _plain({metric: each[at] for metric, each in by_group.items()})
            own_ends = _of_defined({metric: each[at] for metric, each in group_ends.items()}, own)
            rows = round(tally.counts[at].sum())
            groups[name] = GroupMetrics.model_validate({"rows": rows, **own, "intervals": own_ends})
        undefined = [name for name, value in values.items() if value is None]
        about = {
            "groups": groups,
            "intervals": _of_defined(ends, values),
            "undefined": {one: withheld.get(one) or why_undefined(one, tally) for one in undefined},
            "adverse": self.adverse,
            "near_constant": self.is_near_constant(tally),
            "small_groups": self.small_groups(tally, self.criterion),
            "notes": list(self._notes(tally, values)),
        }
        if reference is not None:
            about["impact_reference"] = self.groups[reference]
        return Metrics.model_validate(values | about)

    def among(self, tally: Tally, without: Mapping[Compared, list[str]]) -> dict[str, Among]:
        """Each gap and the impact ratio, where its criterion leaves groups out and two remain."""
        found, measured = {}, dict[tuple[str, ...], Metrics]()
        for metric, criterion in CRITERION_OF.items():
            names = without.get(criterion)
            if not names or (kept := ~np.isin(self.groups, names) & tally.rows.any(1)).sum() < 2:
                continue
            if (key := tuple(names)) not in measured:
                measured[key] = self.metrics(tally.only(kept))
            if (value := measured[key][metric]) is not None:
                interval = measured[key].intervals[metric]
                found[metric] = Among(value=value, interval=interval, without=names)
        return found

    def is_near_constant(self, tally: Tally) -> bool:
        """Judged against the labels, so that a model of a rare outcome may rarely say yes."""
        negatives, positives = tally.rows.sum(0)
        selected, refused = tally.selected.sum(), (tally.rows - tally.selected).sum()
        if self.has_capacity:
            return not (selected and refused)
        if not self.labelled and not (selected and refused):
            return True
        return bool(
            selected < NEAR_CONSTANT_SHARE * positives or refused < NEAR_CONSTANT_SHARE * negatives
        )

    def small_groups(self, tally: Tally, criterion: Compared) -> list[str]:
        rows = tally.counts.sum(1)
        if criterion == "ppv":
            thinnest = tally.headcounts("dp").sum(1) * np.nan_to_num(tally.rates("dp")[0])
        else:
            thinnest = by_rate(tally.headcounts(criterion), criterion).min(0)
        return self.named(((thinnest < SMALL_CELL) | (rows < self.min_group)) & (rows > 0))

    def named(self, marked: np.ndarray) -> list[str]:
        return [self.groups[at] for at in np.flatnonzero(marked).tolist()]

    def _reference(self, rates: np.ndarray, rows: np.ndarray) -> int | None:
        """The most favoured group. A small one would often be so by chance, so it comes last."""
        favoured = np.nan_to_num(rates)
        if np.count_nonzero(rows) < 2 or not favoured.any():
            return None
        if self.reference and self.reference in self.groups:
            at = self.groups.index(self.reference)
            return at if favoured[at] else None
        among_large = favoured * (rows >= max(self.min_group, SMALL_CELL))
        return int((among_large if among_large.any() else favoured).argmax())

    def _withheld(self, tally: Tally, computed: list[str]) -> dict[str, Notice]:
        """The metrics that would mean nothing, each with the reason."""
        withheld = {}
        if self.outputs == "decisions":
            withheld = dict.fromkeys(_NEED_SCORES, Notice.of("no_scores"))
        elif isinstance(tally, NoisyTally):
            withheld = dict.fromkeys(_NEED_SCORES, Notice.of("not_released"))
        elif self.outputs == "scores":
            withheld = dict.fromkeys(_NEED_PROBABILITIES, Notice.of("no_probabilities"))
        if not self.labelled:
            need_labels = {*computed, *withheld} - {"rows", *_NEED_NO_LABELS}
            withheld |= dict.fromkeys(sorted(need_labels), Notice.of("no_labels"))
        return withheld

    def _notes(self, tally: Tally, values: Values) -> Iterator[Notice]:
        if self.is_near_constant(tally):
            selected, base_rate = values["selection_rate"], values["base_rate"]
            yield Notice.of("near_constant", selected=selected, base_rate=base_rate)
        if small := self.small_groups(tally, self.criterion):
            least = {"criterion": self.criterion, "min_group": self.min_group}
            unit = {} if tally.people is None else {"of_people": True}
            yield Notice.of("small_groups", groups=small, **least, **unit)
        if isinstance(tally, NoisyTally):
            if suppressed := self.named(tally.rows.sum(1) == 0):
                yield Notice.of("suppressed_groups", groups=suppressed)
        elif self.labelled:
            for at, label in enumerate(_LABELS):
                if lacking := self.named(tally.rows[:, at] == 0):
                    yield Notice.of("lacks_label", groups=lacking, label=label)


def headline(tally: Tally) -> Values:
    """The metrics that need no histogram, without groups or intervals."""
    values = count_metrics(tally.rows, ratio(tally.selected, tally.rows))
    values["cross_entropy"] = ratio(tally.losses.sum(), tally.rows.sum())
    values |= score_metrics(tally, None) | score_gaps(ratio(tally.scores, tally.rows))
    return {"rows": round(tally.counts.sum()), **_plain(values)}


def why_undefined(metric: str, tally: Tally) -> Notice:
    if isinstance(tally, NoisyTally):
        return Notice.of("suppressed")
    if not tally.rows.any():
        return Notice.of("no_rows")
    for label in next((labels for of, labels in _COMPARED_LABELS.items() if metric in of), ()):
        if np.count_nonzero(tally.rows[:, label]) < 2:
            return Notice.of("one_group_with_label", label=_LABELS[label])
    if metric == "precision":
        return Notice.of("nobody_selected")
    if metric == PRECISION_GAP:
        return Notice.of("one_group_selected")
    if metric == "brier":
        return Notice.of("errors_not_summed")
    if metric == "observed_over_expected":
        return Notice.of("scores_all_zero")
    if metric == "impact_ratio" and np.count_nonzero(tally.rows.sum(1)) > 1:
        return Notice.of("nobody_favoured")
    if metric in (*CRITERION_OF, "accuracy_gap"):
        return Notice.of("one_group_with_rows")
    return Notice.of("no_rows_of_label", label=_LABELS[int(tally.rows.sum(0).argmin())])


def _plain(values: Mapping[str, np.ndarray]) -> Values:
    return {name: None if math.isnan(value) else float(value) for name, value in values.items()}


def _of_defined(ends: Mapping[str, np.ndarray], values: Values) -> dict[str, Interval]:
    return {
        name: (float(low), float(high))
        for name, (low, high) in ends.items()
        if values.get(name) is not None and math.isfinite(low + high)
    }
