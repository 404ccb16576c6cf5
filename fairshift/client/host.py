"""Some sites' rows in one process: a Flower node's share of them, or all."""

from collections.abc import Sequence

import numpy as np

from fairshift.client.worker import Worker
from fairshift.encoding.agreement import Agreement
from fairshift.encoding.rows import Rows, count
from fairshift.encoding.survey import Survey, survey
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.plan import Plan
from fairshift.sites.loading import Site


class Host:
    def __init__(self, plan: Plan, sites: Sequence[Site]) -> None:
        self.plan, self.sites = plan, sites
        self._prepared: tuple[Agreement, Worker] | None = None

    def roll_call(self) -> list[str]:
        return [site.name for site in self.sites]

    def survey(self, fits: int) -> dict[str, Survey]:
        return {site.name: survey(site, fits) for site in self.sites}

    def count(self, agreement: Agreement) -> dict[str, np.ndarray]:
        folds = range(len(agreement.encodings))
        counts = np.stack([count(self.sites, agreement, fold) for fold in folds], 1)
        return {site.name: own for site, own in zip(self.sites, counts, strict=True)}

    def worker(self, agreement: Agreement) -> Worker:
        """The rows are encoded once for an agreement."""
        if not self._prepared or self._prepared[0] is not agreement:
            settings = self.plan.settings
            shape = Architecture.for_run(self.plan, agreement)
            model = build(shape, settings.seed, settings.device)
            loss = getattr(self.plan.method, "loss", None)
            rows, groups = Rows.encode(self.sites, agreement), len(agreement.groups)
            self._prepared = agreement, Worker(settings, loss, model, rows, groups)
        return self._prepared[1]
