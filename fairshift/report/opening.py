"""The sentences that say how accurate a model is, and how fair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairshift.criteria import GAP_KEYS
from fairshift.errors import listing
from fairshift.metrics.figures import Figures, overall
from fairshift.report.gaps import COMPARED_RATES, Ends, ends_of, thin_groups, widest
from fairshift.report.names import GroupNames
from fairshift.report.wording import GAPS, RATES, counted, number, percent, quoted, several, span

_RATE_PHRASES = {
    "selection_rate": "It predicts {positive} for {rates}.",
    "true_positive_rate": "Where the truth is {positive}, it says so for {rates}.",
    "false_positive_rate": "Where it is not, it wrongly says so for {rates}.",
}


@dataclass(frozen=True)
class Opening:
    metrics: Mapping[str, Any]
    names: GroupNames

    @property
    def positive(self) -> str:
        return " or ".join(map(quoted, self.metrics["data"]["positive"]))

    @property
    def gaps(self) -> list[str]:
        """The gap that was aimed at. An audit without a budget aims at none, and leads with two."""
        criterion = self.metrics.get("criterion")
        return [GAP_KEYS[criterion]] if criterion else [GAP_KEYS["dp"], GAP_KEYS["eo"]]

    @property
    def gap(self) -> str:
        return self.gaps[-1]

    def accuracy(self) -> str:
        test = self.metrics["test"]
        rows = counted(test["rows"], "test row" if self.metrics["kind"] == "run" else "row")
        if test["accuracy"] is None:
            return f"Accuracy is undefined: {test['undefined']['accuracy']}."
        if held_out := self.metrics.get("held_out"):
            rows += f" from {listing(map(quoted, held_out), 5)}, where it never trained"
        if folds := self.metrics.get("folds"):
            rows = f"{counted(test['rows'], 'row')}, in {folds}-fold cross-validation"
        text = f"The model is right on {percent(test['accuracy'])} of {rows}"
        if ends := test["intervals"].get("accuracy"):
            text += f" (95% interval {percent(ends[0])} to {percent(ends[1])})"
        if test["near_constant"]:
            text += ", but it decides almost the same for everyone, so it is of little use"
        base_rate = overall(test, "base_rate") or 0
        constant = max(base_rate, 1 - base_rate)
        return f"{text}. Deciding the same for everyone would be right on {percent(constant)}."

    def fairness(self, gap: str) -> str:
        test, name = self.metrics["test"], GAPS[gap].name.lower()
        if test[gap] is None:
            return f"The {name} is undefined: {test['undefined'][gap]}."
        ends, small = test["intervals"][gap], self._small_ends(gap)
        whole = f"{number(test[gap])} ({span(ends)})"
        if small and (larger := ends_of(test, gap, thin_groups(test, gap))):
            return (
                f"{self.rates(test, gap, judged_only=True)} Among the groups large enough to "
                f"judge, the {name} is {number(sum(one.width for one in larger))}. With {small}, "
                f"whose rows are too few, it is {whole}."
            )
        sentences = [self.rates(test, gap), f"The {name} is {whole}."]
        if test["near_constant"]:
            sentences.append("A small gap means little for such a model.")
        elif ends[0] > 0:
            sentences.append("That is more than chance would explain.")
        else:
            sentences.append(
                f"These rows neither prove a gap nor rule out one as large as {number(ends[1])}."
            )
        sentences += [f"It involves {small}, with too few rows to judge."] * bool(small)
        return " ".join(sentences)

    def rates(self, figures: Figures, gap: str, *, judged_only: bool = False) -> str:
        """Those of the groups at the gap's two ends."""
        without = thin_groups(figures, gap) if judged_only else []
        groups, sentences = figures["groups"], []
        for ends in ends_of(figures, gap, without) or ends_of(figures, gap):
            low, high = (
                f"{percent(groups[name][ends.rate])} of {self.names.quoted(name)}"
                for name in (ends.low, ends.high)
            )
            rates = f"between {low} and {high}" if len(groups) > 2 else f"{high} and {low}"
            sentences.append(_RATE_PHRASES[ends.rate].format(positive=self.positive, rates=rates))
        return " ".join(sentences)

    def is_told(self, gap: str, text: str) -> bool:
        rates = self.rates(self.metrics["test"], gap, judged_only=True)
        return self.fairness(gap) in text or bool(rates and rates in text)

    def direction(self, gap: str) -> str:
        """A few words, to stand under a gap."""
        if gap not in COMPARED_RATES or not (ends := widest(self.metrics["test"], gap)):
            return ""
        if not ends.width:
            return ""
        if gap == "impact_ratio":
            least = ends.high if self.metrics["test"].get("adverse") else ends.low
            return f"Lowest for {self.names.quoted(least)}"
        return f"{RATES[ends.rate].name} highest for {self.names.quoted(ends.high)}"

    def is_proven(self, ends: Ends) -> bool:
        """The whole gap is, and where small groups widen it, these two groups differ too."""
        test = self.metrics["test"]
        low, high = (test["groups"][one]["intervals"][ends.rate] for one in (ends.low, ends.high))
        if thin_groups(test, self.gap):
            return bool(low[1] < high[0])
        return bool(test["intervals"][self.gap][0] > 0)

    def least_fair_site(self) -> str:
        """Sites' gaps can cancel in the total. Those with groups large enough come first."""
        gap, validated = self.gap, self.metrics.get("validation_sites") or {}
        every = self.metrics["sites"] | validated
        sites = {name: site for name, site in every.items() if site[gap] is not None}
        if len(sites) < 2:
            return ""
        large = {name: site for name, site in sites.items() if not site["small_groups"]}
        name = max(large or sites, key=lambda name: sites[name][gap])
        among = " of those large enough to judge" * (0 < len(large) < len(sites))
        text = f"The least fair site{among} is {quoted(name)}, at {number(sites[name][gap])}"
        if ends := sites[name]["intervals"].get(gap):
            text += f" ({span(ends)})"
        text += " on its validation rows" * (name in validated)
        if not large:
            return f"{text}, but every site has a group too small to judge."
        overall = self.metrics["test"]["intervals"].get(gap)
        return text + (": clearly wider." if ends and overall and ends[0] > overall[1] else ".")

    def _small_ends(self, gap: str) -> str:
        test = self.metrics["test"]
        at_ends = {name for one in ends_of(test, gap) for name in (one.low, one.high)}
        return several(
            [
                f"{self.names.quoted(name)} ({counted(test['groups'][name]['rows'], 'row')})"
                for name in thin_groups(test, gap)
                if name in at_ends
            ]
        )
