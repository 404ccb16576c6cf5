"""From a saved model's scores to decisions: which rule applies to each row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairshift.errors import InputError, listing, pasteable
from fairshift.models.rule import Rule, decide_by_site
from fairshift.notices import Notice
from fairshift.runs.lottery import Lottery
from fairshift.runs.saved_model import SavedModel
from fairshift.tables.columns import Column, band_names, named_by, split_cuts
from fairshift.tables.groups import positions
from fairshift.tables.table import Table


@dataclass(frozen=True)
class Decider:
    """`threshold` and `site` are those that a user gives to `predict`."""

    model: SavedModel
    threshold: float | None = None
    site: str | None = None
    warn: Callable[[Notice], None] = lambda _: None

    def __post_init__(self) -> None:
        if self.site is not None and not self.model.sites:
            raise InputError(
                "This model has one rule for all sites. Leave out --site, or train --each-site."
            )

    @cached_property
    def rules(self) -> list[Rule]:
        """That of each of the model's sites, and last the shared one."""
        model, shared = self.model, self.model.rule
        assert shared
        rules = [*(model.site_rules.get(site, shared) for site in model.sites), shared]
        if self.threshold is None:
            return rules
        if model.threshold_replaces_cuts:
            return [Rule(threshold=self.threshold)] * len(rules)
        return [rule.at(self.threshold) for rule in rules]

    @property
    def group_columns(self) -> list[str]:
        return self.model.sensitive if any(rule.needs_group for rule in self.rules) else []

    @property
    def estimates_group(self) -> bool:
        return any(rule.estimates_group for rule in self.rules)

    @property
    def lottery(self) -> Lottery | None:
        return self.model.lottery if any(rule.lots for rule in self.rules) else None

    def site_columns(self, present: Iterable[str]) -> list[str]:
        model = self.model
        if not model.sites or self.site is not None:
            return []
        if model.site and named_by([model.site], present):
            return [model.site]
        name, cuts = split_cuts(model.site or "")
        column = name if cuts and model.sites[0] in band_names(cuts) else model.site
        otherwise = f", or add the column '{column}'" if column else ""
        raise InputError(
            "This model has a rule for each site. Say whose rows these are with --site NAME"
            f"{otherwise}. Its sites are {listing(model.sites)}, so "
            f"{pasteable('--site', model.sites[0])} names the first."
        )

    def decide(
        self,
        table: Table,
        scores: np.ndarray,
        memberships: np.ndarray | None,
        draws: np.ndarray | None = None,
    ) -> np.ndarray:
        """`draws` are those of its `lottery`."""
        groups = self._groups(table) if self.group_columns else None
        if self.threshold is not None and any(rule.cuts for rule in self.rules):
            self.warn(Notice.of("moved_rule", threshold=float(self.threshold)))
        if not self.model.sites:
            return self.rules[-1].decide(scores, groups, memberships, draws)
        return decide_by_site(self.rules, self._owners(table), scores, groups, memberships, draws)

    def turned(self, scores: np.ndarray, decisions: np.ndarray) -> pd.api.extensions.ExtensionArray:
        """A sentence for each row that one threshold for everyone would decide the other way."""
        threshold = self.rules[-1].threshold
        grounds = {
            "site": any(rule != self.rules[-1] for rule in self.rules),
            "group": bool(self.group_columns),
            "estimated group": self.estimates_group,
            "draw in the lottery": bool(self.lottery),
        }
        by = " and ".join(name for name, applies in grounds.items() if applies)
        rule = f"the decision rule, which goes by the person's {by},"
        sentences = [
            f"The score reaches the common threshold of {threshold:.3g}, but {rule} asks for more.",
            f"The score is under the common threshold of {threshold:.3g}, but {rule} accepts it.",
            None,
        ]
        return pd.array(sentences, "str").take(
            np.where(decisions == (scores >= threshold), -1, decisions)
        )

    def _groups(self, table: Table) -> np.ndarray:
        group = table.groups([table.banded(spec) for spec in self.model.sensitive])
        found = positions(group, self.model.groups)
        if count := int(np.count_nonzero(found < 0)):
            cut = self.rules[-1].threshold
            self.warn(Notice.of("unseen_groups", count=count, column=group.name, threshold=cut))
        return found

    def _owners(self, table: Table) -> np.ndarray:
        if self.site is None:
            column = table.banded(self.model.site or "")
        else:
            column = Column.of_names("site", np.zeros(table.rows, int), [self.site])
        found = positions(column, self.model.sites)
        if len(strangers := np.flatnonzero(found < 0)):
            unseen = {"count": len(strangers), "values": column.take(strangers).counted()}
            self.warn(Notice.of("unseen_sites", sites=self.model.sites, **unseen))
        return found % len(self.rules)
