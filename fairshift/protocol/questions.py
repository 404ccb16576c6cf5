"""What the server asks of sites about one model, whichever engine carries it."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from fairshift.explaining.probe import Probe
from fairshift.metrics.tally import BINS, SUMS
from fairshift.models.rule import Rule
from fairshift.packing import Arrays, Record
from fairshift.postprocessing.own import OwnRule
from fairshift.postprocessing.sums import Candidates, ScoreHistogram
from fairshift.protocol.releases import Release
from fairshift.sites.splits import Part

NOISY = "noisy"
Asked = Annotated[ScoreHistogram | Candidates | OwnRule, Field(discriminator="kind")]


class Question(Record):
    """Tally this model on these parts of your rows; then, if `round` is set, train it."""

    fold: int
    sites: dict[str, int | float]
    """Those asked, each with the training rows (at their weights) that it counted at first."""
    weights: Arrays
    thresholds: np.ndarray
    """One for each group."""
    rule: Rule | None = None
    """It decides in place of the thresholds, at each site that has none of its own."""
    site_rules: dict[str, Rule] = {}
    parts: list[Part]
    histograms: bool = False
    sums: list[Asked] = []
    """What fitting a rule needs of the parts together."""
    probe: Probe | None = None
    """What drives the model on those rows."""
    round: int | None = None
    instructions: Arrays = {}
    compiled: bool = False
    by_site: list[str] = []
    """The kinds of term that are wanted from each site by itself, and so are not added up."""
    release: Release | None = None
    """In a run with epsilon, all that is asked about the `parts`."""

    @property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The shape of each term that a site sends. A name is a kind, or `kind/detail`.

        `loss` and `change` are times the site's training rows, so that their totals give means.
        """
        if self.release:
            return {NOISY: self.release.wanted.shape}
        cells = len(self.parts), len(self.thresholds), 2
        shapes: dict[str, tuple[int, ...]] = {"rows": (), "tally": (*cells, SUMS)}
        if self.histograms:
            shapes["tally/histogram"] = (*cells, BINS)
        for at, asked in enumerate(self.sums):
            own = asked.shapes(len(self.thresholds))
            shapes |= {f"sums/{at}/{name}": shape for name, shape in own.items()}
        if self.probe:
            own = self.probe.shapes(len(self.thresholds))
            shapes |= {f"probe/{name}": shape for name, shape in own.items()}
        if self.round:
            shapes["loss"] = ()
            shapes |= {f"change/{name}": value.shape for name, value in self.weights.items()}
        return shapes

    def keeps_apart(self, term: str) -> bool:
        return term.partition("/")[0] in self.by_site

    def narrowed(self, sites: list[str]) -> Self:
        """As it applies to these sites. If it names none of them, it carries no arrays."""
        own = {site: self.sites[site] for site in sites if site in self.sites}
        unneeded: dict[str, Arrays] = {} if own else {"weights": {}, "instructions": {}}
        rules = {site: self.site_rules[site] for site in own if site in self.site_rules}
        return self.model_copy(update={"sites": own, "site_rules": rules, **unneeded})
