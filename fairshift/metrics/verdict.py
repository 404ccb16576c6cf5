"""Whether tallies meet a budget, said plainly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fairshift.criteria import Budget
from fairshift.errors import listing
from fairshift.metrics.figures import Figures, figures, is_near_constant
from fairshift.metrics.intervals import Z
from fairshift.metrics.tally import Tally

GAP_NAMES = {
    "dp": "demographic parity gap",
    "eopp": "equal opportunity gap",
    "eo": "equalized odds gap",
    "ratio": "impact ratio",
}
CHANCE, NEAR_CHANCE = 0.51, 0.55
"""An AUROC or balanced accuracy under the first is chance; so is one under the second, if its
interval reaches a half."""
_REFUTED = (
    "Do not count on the budget for new rows. Either they differ from the training rows, or the "
    "model has learnt those by heart."
)
Judged = dict[str, Any]
Verdict = dict[str, Any]


@dataclass(frozen=True)
class Judge:
    budget: Budget
    groups: list[str]
    min_group: int = 1
    select: float | None = None
    """A capacity, which excuses a model that selects few."""

    def counted(self, rows: np.ndarray) -> np.ndarray:
        """Which groups are large enough to count, from rows by (group, label)."""
        return rows.sum(-1) >= max(self.min_group, 1)

    def gap(self, tally: Tally, counted: np.ndarray) -> float:
        return self.budget.gap_of(np.where(counted, tally.rates(self.budget.criterion), np.nan))

    def judge(self, tally: Tally, counted: np.ndarray, *, with_interval: bool = True) -> Judged:
        """An undefined gap does not meet a budget. The gap of a ratio is 1 less the ratio."""
        budget, gap = self.budget, self.gap(tally, counted)
        judged: Judged = {
            "gap": None if np.isnan(gap) else gap,
            "interval": None,
            "met": budget.allows(gap),
            "near_constant": not self.select and is_near_constant(tally),
        }
        if with_interval:
            kept = Tally(sums=tally.sums * counted[:, None, None])
            found = figures(kept, self.groups, adverse=budget.is_adverse)
            judged["interval"] = found["intervals"].get(budget.figure)
            judged["undefined"] = found["undefined"].get(budget.figure)
            if counted.sum() < 2 <= np.count_nonzero(tally.rows.sum(1)):
                judged["undefined"] = f"fewer than two groups have {self.min_group} rows"
        if budget.kind == "ratio":
            judged["ratio"] = None if np.isnan(gap) else 1 - gap
            judged["interval"] = judged["interval"] and [
                1 - end for end in judged["interval"][::-1]
            ]
        return judged

    def least_fair(self, tallies: Sequence[Tally], *, with_interval: bool = True) -> Judged:
        """A budget counts as met only if every fit meets it, on the rows that it was chosen on."""
        counted = [self.counted(tally.counts) for tally in tallies]
        worst = int(np.argmax(list(map(self.gap, tallies, counted))))
        judged = self.judge(tallies[worst], counted[worst], with_interval=with_interval)
        return judged | {"near_constant": not self.select and any(map(is_near_constant, tallies))}

    def refutes(self, tested: Judged, among: int = 1) -> bool:
        """Of several sites, one would often seem to by chance, so their intervals are widened."""
        if not tested["interval"]:
            return False
        widening = NormalDist().inv_cdf(1 - 0.025 / among) / Z
        reach = widening * (tested["gap"] - tested["interval"][0])
        return bool(tested["gap"] - reach > self.budget.gap)

    def verdict(
        self,
        chosen: Judged,
        tested: Judged,
        test: Figures,
        counted: np.ndarray,
        rows: str = "training and validation",
    ) -> Verdict:
        """`chosen` is of the `rows` that the model was chosen on; `test` covers all groups."""
        no_better = is_no_better_than_chance(test)
        verdict = self._frame(tested, test, counted) | {
            "met": chosen["met"] and not (chosen["near_constant"] or no_better),
            "refuted": chosen["met"] and self.refutes(tested),
            "no_better_than_chance": no_better,
            "selection": chosen,
        }
        seen = f"on the {rows} rows ({self.describe(chosen)})"
        if verdict["met"] and verdict["refuted"]:
            summary = (
                f"{self.subject} does NOT hold on the test rows, where it is "
                f"{self.describe(tested, in_full=True)}. It held {seen}. {_REFUTED}"
            )
        else:
            summary = (
                f"{self.subject} was {outcome(chosen, no_better)} {seen}. On the test rows it is "
                f"{self.describe(tested, in_full=True)}."
            )
        return verdict | {"summary": summary + self.too_small(verdict)}

    def audit(self, tally: Tally, test: Figures) -> Verdict:
        """A near-constant model is named, and passes: its owner may mean to select very few."""
        counted = self.counted(tally.counts)
        judged = self.judge(tally, counted)
        verdict = self._frame(judged, test, counted) | {"met": judged["met"]}
        summary = (
            f"{self.subject} was {outcome(judged)}. The {'ratio' if 'ratio' in judged else 'gap'} "
            f"is {self.describe(judged, in_full=True)}."
        )
        return verdict | {"summary": summary + self.too_small(verdict)}

    @property
    def subject(self) -> str:
        return f"The budget of {self.budget.limit:g} on the {GAP_NAMES[self.budget.kind]}"

    def shown(self, gap: float) -> str:
        """In the budget's own terms."""
        return f"{1 - gap if self.budget.kind == 'ratio' else gap:.3f}"

    def describe(self, judged: Judged, *, in_full: bool = False) -> str:
        if judged["gap"] is None:
            return f"undefined, because {judged['undefined']}"
        if not (in_full and judged["interval"]):
            return self.shown(judged["gap"])
        low, high = judged["interval"]
        missed = "short of" if "ratio" in judged else "over"
        standing = f"{'within' if judged['met'] else missed} the budget"
        if low <= self.budget.gap < high:
            standing += ", though the interval spans it"
        ends = " to ".join(sorted(map(self.shown, (low, high))))
        return f"{self.shown(judged['gap'])} (95% interval {ends}): {standing}"

    def too_small(self, verdict: Verdict) -> str:
        small, left_out = verdict["small_groups"], verdict["left_out_groups"]
        text = f" Too small to judge: {listing(small)}." if small else ""
        if left_out:
            text += f" With fewer than {self.min_group} rows, not counted: {listing(left_out)}."
        return text

    def _frame(self, tested: Judged, test: Figures, counted: np.ndarray) -> Verdict:
        left_out = [name for name, counts in zip(self.groups, counted, strict=True) if not counts]
        small = {*test["small_groups"], *left_out}
        return {
            "criterion": self.budget.kind,
            "limit": self.budget.limit,
            "test": tested,
            "small_groups": [name for name in self.groups if name in small],
            "left_out_groups": left_out if self.min_group > 1 else [],
        }


def is_no_better_than_chance(test: Figures) -> bool:
    """By the scores' order, or by the decisions. A near-constant model is named as such."""
    names = ["auroc"] if test["near_constant"] else ["auroc", "balanced_accuracy"]
    return any(
        test[name] < (NEAR_CHANCE if test["intervals"][name][0] <= 0.5 else CHANCE)
        for name in names
        if test.get(name) is not None and name in test["intervals"]
    )


def outcome(judged: Judged, no_better_than_chance: bool = False) -> str:
    if not judged["met"]:
        return "NOT met"
    if judged["near_constant"]:
        return "met only by a near-constant model"
    return "met only by a model that is no better than chance" if no_better_than_chance else "met"


def headline(verdict: Mapping[str, Any]) -> str:
    """A few words after "Budget". They are "met" alone only if nothing speaks against it."""
    if not verdict["met"]:
        return "not met"
    if verdict.get("refuted"):
        return "refuted by the test rows"
    if verdict.get("each_site"):
        causes = {verdict["sites"][site].get("cause") for site in verdict["unjudged_sites"]}
        if not causes:
            return "met at each site"
        which = "is large enough" if causes == {"small_groups"} else "can be judged"
        return f"met at each site that {which}"
    held = verdict.get("test", verdict)["met"]
    return "met" if held else "met in training, but not on the test rows"
