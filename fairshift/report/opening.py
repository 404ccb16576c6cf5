"""The sentences that say how accurate a model is, and how fair."""

from dataclasses import dataclass
from functools import cached_property

from fairshift.criteria import GAP_KEYS
from fairshift.errors import listing
from fairshift.metrics.values import Metrics
from fairshift.report.gaps import (
    COMPARED_RATES,
    Ends,
    as_shown,
    compared,
    ends_of,
    thin_groups,
    widest,
)
from fairshift.report.names import GroupNames
from fairshift.report.notices import Notices
from fairshift.report.wording import (
    GAPS,
    counted,
    number,
    percent,
    plural,
    quoted,
    sentences,
    several,
)
from fairshift.results.results import Results

PARITY = GAP_KEYS["dp"]
_MOST = {
    "selection_rate": "Most often selected:",
    "true_positive_rate": "Most often missed:",
    "false_positive_rate": "Most false alarms:",
    "precision": "Most often right:",
}
_RATE_PHRASES = {
    "selection_rate": "It predicts {positive} for {rates}.",
    "true_positive_rate": "Where the truth is {positive}, it says so for {rates}.",
    "false_positive_rate": "Where the truth is not {positive}, it wrongly says so for {rates}.",
    "precision": "Where it says {positive}, it is right for {rates}.",
}


@dataclass(frozen=True)
class Opening:
    """Results as a reader meets them: with named groups, and the gaps that lead."""

    results: Results

    @cached_property
    def names(self) -> GroupNames:
        return GroupNames(self.results.sensitive, self.results.test.groups)

    @cached_property
    def say(self) -> Notices:
        return Notices(self.names, self.unit)

    @cached_property
    def test(self) -> Metrics:
        return as_shown(self.results.test)

    @cached_property
    def sites(self) -> dict[str, Metrics]:
        return {name: as_shown(site) for name, site in self.results.every_site.items()}

    @property
    def unit(self) -> str:
        return "person" if self.results.counts_people else "row"

    @property
    def rows(self) -> str:
        return plural(self.unit)

    @property
    def tested(self) -> str:
        """What one of the measured rows is called."""
        return f"test {self.unit}" if self.results.kind == "run" else self.unit

    @property
    def positive(self) -> str:
        return " or ".join(map(quoted, self.results.data.positive))

    @property
    def gaps(self) -> list[str]:
        """The gap that was aimed at. An audit without a budget aims at none, and leads with two."""
        criterion = self.results.criterion
        if (verdict := self.results.budget) and verdict.criterion == "ppv":
            return [verdict.budget.figure]
        return [GAP_KEYS[criterion]] if criterion else [PARITY, GAP_KEYS["eo"]]

    @property
    def gap(self) -> str:
        return self.gaps[-1]

    @property
    def listed_gaps(self) -> list[str]:
        """For a table with little room: the usual three, and any other that was aimed at."""
        return list(dict.fromkeys([PARITY, GAP_KEYS["eopp"], GAP_KEYS["eo"], *self.gaps]))

    @property
    def fairness_metrics(self) -> list[str]:
        """Those that come first."""
        return list(filter(self.test.has, dict.fromkeys([PARITY, *self.gaps, "impact_ratio"])))

    @property
    def leads_with_precision(self) -> bool:
        """Under a capacity, accuracy would often lose to selecting nobody."""
        return bool(self.results.capacity and self.test.precision is not None)

    def accuracy(self) -> str:
        results, test = self.results, self.test
        rows = counted(test.rows, self.tested)
        if not results.labelled:
            return (
                f"The model selects {percent(test.selection_rate or 0)} of {rows}. With no labels, "
                "its accuracy and its error rates are unknown."
            )
        if test.accuracy is None:
            return f"Accuracy is undefined ({self.say(test.undefined['accuracy'])})."
        if results.held_out:
            rows += f" from {listing(map(quoted, results.held_out), 5)}, where it never trained"
        if results.folds:
            rows = f"{counted(test.rows, self.unit)}, in {results.folds}-fold cross-validation"
        if self.leads_with_precision:
            return (
                f"Measured on {rows}. Of those selected, {percent(test.precision or 0)} are truly "
                f"{self.positive}, against {percent(test.base_rate or 0)} of everyone. That finds "
                f"{percent(test.recall or 0)} of all who are."
            )
        text = f"The model is right on {percent(test.accuracy)} of {rows}"
        if test.near_constant:
            text += ", but it decides almost the same for everyone, so it is of little use"
        base_rate = test.base_rate or 0
        return (
            f"{text}. The majority-class baseline, which gives everyone the commoner outcome, is "
            f"right on {percent(max(base_rate, 1 - base_rate))}."
        )

    def fairness(self, gap: str) -> str:
        test, name = self.test, GAPS[gap].plain
        if test[gap] is None:
            return f"The {name} is undefined ({self.say(test.undefined[gap])})."
        low, high = test.intervals[gap]
        if test.near_constant:
            meaning = "A small gap means little for such a model."
        elif low > 0:
            meaning = "That is more than chance would explain."
        else:
            meaning = (
                f"These {self.rows} neither prove a gap nor rule out one as large as "
                f"{number(high)}."
            )
        at_ends = {name for one in ends_of(test, gap) for name in (one.low, one.high)}
        small = self._sized(test, [name for name in thin_groups(test, gap) if name in at_ends])
        return sentences(
            self.rates(test, gap),
            f"The {name} is {number(test[gap])}.",
            meaning,
            small and f"It involves {small}, with too few {self.rows} to judge.",
        )

    def rates(self, metrics: Metrics, gap: str) -> str:
        """Those of the groups at the gap's two ends."""
        told = []
        for ends in ends_of(metrics, gap):
            low = f"{percent(ends.lowest)} of {self.names.quoted(ends.low)}"
            high = f"{percent(ends.highest)} of {self.names.quoted(ends.high)}"
            rates = (
                f"between {low} and {high}"
                if len(compared(metrics, gap)) > 2
                else f"{high} and {low}"
            )
            told.append(_RATE_PHRASES[ends.rate].format(positive=self.positive, rates=rates))
        return " ".join(told)

    def left_out(self, metrics: Metrics, names: GroupNames | None = None) -> str:
        """Who the gaps that lead are without."""
        without = {name for among in metrics.leading.values() for name in among.without}
        groups = self._sized(metrics, [name for name in metrics.groups if name in without], names)
        if metrics.counted_groups is None:
            return groups and f"Each gap leaves out the groups that are too small for it: {groups}."
        return groups and f"Like the budget, each gap leaves out {groups}."

    def set_apart(self, metrics: Metrics, names: GroupNames | None = None) -> str:
        """The same, and what the first of those gaps is with them."""
        first = [self.results.budget.budget.figure] if self.results.budget else self.gaps
        gap = next((one for one in (*first, *metrics.leading) if one in metrics.leading), None)
        if not gap:
            return ""
        with_all = f"With all groups, the {GAPS[gap].plain} is {number(metrics[gap])}."
        return f"{self.left_out(metrics, names)} {with_all}"

    def direction(self, gap: str) -> str:
        """A few words, to stand under a gap."""
        if gap not in COMPARED_RATES or not ((ends := widest(self.test, gap)) and ends.width):
            return ""
        if gap == "impact_ratio":
            return f"Lowest for {self.names.quoted(ends.high if self.test.adverse else ends.low)}"
        worst = ends.low if ends.rate == "true_positive_rate" else ends.high
        return f"{_MOST[ends.rate]} {self.names.quoted(worst)}"

    def proven_ends(self) -> Ends | None:
        """The groups at the ends of the leading gap, if chance does not explain it."""
        test, thin = self.test, thin_groups(self.test, self.gap)
        if not (ends := widest(test, self.gap, thin)):
            return None
        # Where small groups widen the whole gap, these two must differ by themselves.
        low, high = (test.groups[one].intervals[ends.rate] for one in (ends.low, ends.high))
        is_proven = low[1] < high[0] if thin else test.intervals[self.gap][0] > 0
        return ends if is_proven else None

    def least_fair_site(self) -> str:
        """Sites' gaps can cancel in the total. Those with groups large enough come first."""
        gap = self.gap
        widths = {name: own for name, site in self.sites.items() if (own := site[gap]) is not None}
        if len(widths) < 2:
            return ""
        large = [name for name in widths if not thin_groups(self.sites[name], gap)]
        name = max(large or widths, key=widths.__getitem__)
        among = " of those large enough to judge" if 0 < len(large) < len(widths) else ""
        text = f"The least fair site{among} is {quoted(name)}, with a gap of {number(widths[name])}"
        ends = self.sites[name].intervals.get(gap)
        if name in self.results.validation_sites:
            text += " on its validation rows"
        if not large:
            return f"{text}, but every site has a group too small to judge."
        overall = self.test.intervals.get(gap)
        return text + (": clearly wider." if ends and overall and ends[0] > overall[1] else ".")

    def _sized(self, metrics: Metrics, groups: list[str], names: GroupNames | None = None) -> str:
        named = (names or self.names).quoted
        sizes = [counted(metrics.groups[group].rows, self.unit) for group in groups]
        return several(
            [f"{named(one)} ({size})" for one, size in zip(groups, sizes, strict=True)], 4
        )
