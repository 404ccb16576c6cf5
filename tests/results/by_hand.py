"""The verdict's table, worked out from rows and their decisions with none of fairshift's code.

A `slack` of 0.9 or 1.1 scales every allowance for chance, which both sides only simulate.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

LABELS = {"dp": [[0, 1]], "ratio": [[0, 1]], "eopp": [[1]], "fpr": [[0]], "eo": [[0], [1]]}
"""Of each rate that is compared. Rows have the columns site, group, y, w, score and chosen,
and perhaps person."""


def share(rows, column="chosen"):
    return np.average(rows[column], weights=rows["w"])


def effective(rows):
    """The independent rows that would give the share selected as precisely."""
    kish = rows["w"].sum() ** 2 / (rows["w"] ** 2).sum()
    if "person" not in rows:
        return kish
    rate, person = share(rows), [rows["person"], rows["group"]]
    errors = ((rows["chosen"] - rate) * rows["w"]).groupby(person).sum()
    masses = rows["w"].groupby(person).sum()
    variance = ((errors**2).sum() + (masses**2).mean() / 4) / masses.sum() ** 2
    return min(kish, (rate * (1 - rate) + 0.25 / len(masses)) / variance)


def people(rows):
    return rows["person"].nunique() if "person" in rows else len(rows)


@dataclass
class Judge:
    kind: str
    limit: float
    """As a gap, also for a ratio."""
    min_group: int
    select: float | None
    slack: float
    of_rule: bool

    def rates(self, rows, groups):
        """For each rate, by group: its value and effective rows."""
        kept = rows[rows["group"].isin(groups)]
        return [
            {
                name: (share(own), effective(own))
                for name, own in kept[kept["y"].isin(ys)].groupby("group")
            }
            for ys in LABELS[self.kind]
        ]

    def large(self, rows):
        return {name for name, own in rows.groupby("group") if self.is_large(own)}

    def is_large(self, own):
        if not self.of_rule:
            return len(own) >= self.min_group
        behind = [people(own[own["y"].isin(ys)]) for ys in LABELS[self.kind]]
        return people(own) >= self.min_group and not any(0 < n < self.min_group for n in behind)

    def gap(self, rows, groups):
        each = [[value for value, _ in rate.values()] for rate in self.rates(rows, groups)]
        if min(map(len, each)) < 2 or (self.kind == "ratio" and not max(each[0])):
            return None
        return 1 - min(each[0]) / max(each[0]) if self.kind == "ratio" else sum(map(np.ptp, each))

    def is_over(self, gap):
        return gap is not None and gap > self.limit + 1e-9

    def interval(self, rows, groups, places):
        random, gap, reach = np.random.default_rng(1), self.gap(rows, groups), 0
        for rate in self.rates(rows, groups):
            values, sizes = np.array(list(rate.values())).T
            if self.kind == "ratio":
                padded = (values * sizes + 0.5) / (sizes + 0.5)
                variance = (1 - padded) / (values * sizes + 0.5) + 0.25 / sizes**2
            else:
                padded = (values * sizes + 2) / (sizes + 4)
                variance = padded * (1 - padded) / sizes
            reach += np.ptp(random.normal(0, variance**0.5, (5000, len(sizes))), axis=1)
        reach = self.slack * np.quantile(reach, 0.95)
        low, high = max(gap - reach, 0), min(gap + reach, len(LABELS[self.kind]))
        if self.kind == "ratio":
            ends = 1 - padded.min() / padded.max() * np.exp([reach, -reach])
            low, high = np.clip(ends[0], 0, gap), max(ends[1], gap)
        return gap + self.widening(places) * (np.array([low, high]) - gap)

    def widening(self, places):
        return norm.ppf(1 - 0.025 / places) / norm.ppf(0.975)

    def is_constant(self, rows):
        chosen, positive = share(rows), share(rows, "y")
        return chosen < positive / 10 or 1 - chosen < (1 - positive) / 10

    def is_useless(self, rows, places):
        if not self.select:
            return self.is_constant(rows)
        error = np.sqrt(self.select * (1 - self.select) / effective(rows))
        return abs(share(rows) - self.select) > max(
            2 * self.widening(places) * error, self.select / 10
        )

    def is_chance(self, rows, fewest):
        negative, positive = (rows[rows["y"] == label] for label in (0, 1))
        if min(len(negative), len(positive)) < fewest:
            return False
        sizes = np.array([effective(negative), effective(positive)])
        area = roc_auc_score(rows["y"], rows["score"], sample_weight=rows["w"])
        found = [(area, 1.96 * np.sqrt((1 / sizes).sum() / 12))]
        if not self.is_constant(rows):
            right = np.array([1 - share(negative), share(positive)])
            shapes = right * sizes + 0.5, (1 - right) * sizes + 0.5
            drawn = np.random.default_rng(1).beta(*shapes, (5000, 2)).mean(1)
            found.append((right.mean(), right.mean() - np.quantile(drawn, 0.025)))
        return any(
            value < (0.55 if value - self.slack * reach <= 0.5 else 0.51) for value, reach in found
        )

    def leaves_out(self, deciding, tested):
        """Whether some group that the limit does not cover lies outside it, or has no rate."""
        large, everyone = self.large(deciding), {*deciding["group"], *tested["group"]}
        covered = set.intersection(*map(set, self.rates(deciding, large)))
        measured = set.intersection(*map(set, self.rates(tested, everyone)))
        if not (others := everyone - covered):
            return False
        allowed = max(self.limit, self.gap(tested, large) or 0) + 1e-9
        widths = [self.gap(tested, large | {one}) for one in others] + [self.gap(tested, everyone)]
        return bool(others - measured) or any(one is None or one > allowed for one in widths)

    def is_unmeasured(self, deciding, tested):
        large = self.large(deciding)
        pairs = zip(self.rates(deciding, large), self.rates(tested, large), strict=True)
        return any(before.keys() - now.keys() for before, now in pairs)


def status(judge, command, fitted, tested, own_rules=None, confident=None):
    """`own_rules` names the sites that have one, if each was to have."""
    sites = sorted({*fitted["site"], *tested["site"]})
    at = {name: (fitted[fitted["site"] == name], tested[tested["site"] == name]) for name in sites}
    whole = fitted, tested, 1
    claims = [whole] if own_rules is None else [(*at[name], len(sites)) for name in own_rules]
    gaps = [judge.gap(seen, judge.large(seen)) for seen, _, _ in claims]
    if own_rules is not None:
        claims, gaps = (
            [one for one, gap in zip(claims, gaps, strict=True) if gap is not None],
            [gap for gap in gaps if gap is not None],
        )
    if any(map(judge.is_over, gaps)) or (command != "audit" and (None in gaps or not claims)):
        return "missed"
    for claim in (whole, *claims):
        seen, unseen, places = claim
        useless = any(len(rows) and judge.is_useless(rows, places) for rows in (seen, unseen))
        if useless or judge.is_chance(unseen, 1 if claim is whole else 30):
            return "missed"

    held_out = pd.DataFrame(columns=["gap", "low", "high"], dtype=float)
    for seen, unseen, places in claims:
        gap = judge.gap(unseen, large := judge.large(seen))
        ends = [np.nan] * 2 if gap is None else judge.interval(unseen, large, places)
        held_out.loc[len(held_out)] = [np.nan if gap is None else gap, *ends]
    if (held_out["low"] > judge.limit).any():
        return "missed"

    if own_rules is None and held_out["gap"].isna().all():
        return "inconclusive"
    for name in sites if own_rules is not None else ():
        seen, unseen = at[name]
        if not any(seen is claim[0] for claim in claims):
            gap = judge.gap(unseen, judge.large(seen))
            if gap is None or judge.is_over(gap):
                return "partial"
    if any(judge.leaves_out(seen, unseen) for seen, unseen, _ in claims):
        return "partial"

    if not (held_out["gap"] <= judge.limit + 1e-9).all() or any(
        judge.is_unmeasured(*one[:2]) for one in claims
    ):
        return "inconclusive"
    if command == "repair" and confident is not None:
        return "met" if confident else "inconclusive"
    room = judge.limit if command == "repair" else 2 * judge.limit
    return "met" if (held_out["high"] <= room).all() else "inconclusive"
