"""Some sites' rows in one process: a Flower node's share of them, or all."""

from collections.abc import Sequence

import numpy as np

from fairshift.client.worker import Worker
from fairshift.encoding.rows import Rows, count
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics, site_statistics
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.plan import Plan
from fairshift.sites.loading import Site


class Host:
    def __init__(self, plan: Plan, sites: Sequence[Site]) -> None:
        self.plan, self.sites = plan, sites
        self._prepared: tuple[SharedEncoding, Worker] | None = None

    def roll_call(self) -> list[str]:
        return [site.name for site in self.sites]

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        return {site.name: site_statistics(site, fits) for site in self.sites}

    def count(self, shared_encoding: SharedEncoding) -> dict[str, np.ndarray]:
        folds = range(len(shared_encoding.encodings))
        counts = np.stack([count(self.sites, shared_encoding, fold) for fold in folds], 1)
        return {site.name: own for site, own in zip(self.sites, counts, strict=True)}

    def worker(self, shared_encoding: SharedEncoding) -> Worker:
        """The rows are encoded once for an agreement."""
        if not self._prepared or self._prepared[0] is not shared_encoding:
            settings = self.plan.settings
            shape = Architecture.for_run(self.plan, shared_encoding)
            model = build(shape, settings.seed, settings.device)
            loss = getattr(self.plan.method, "loss", None)
            rows, groups = Rows.encode(self.sites, shared_encoding), len(shared_encoding.groups)
            self._prepared = shared_encoding, Worker(settings, loss, model, rows, groups)
        return self._prepared[1]
