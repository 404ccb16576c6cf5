"""Some sites' rows in one process, and their answers to requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.gaussian import ONLY_NOISY
from fairshift.client.noising import Noiser, require_schemas_columns
from fairshift.client.site_states import States
from fairshift.client.worker import Worker
from fairshift.encoding.rows import EncodedRows
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics, site_statistics
from fairshift.errors import Refusal
from fairshift.models.architecture import Architecture
from fairshift.models.column import ColumnScorer
from fairshift.models.effects import EffectsScorer
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.queries.query import Request
from fairshift.queries.stack import Stack, stacked
from fairshift.scorers import Scorer, build_scorer
from fairshift.sites.loading import Site
from fairshift.sites.outline import Outline
from fairshift.sites.row_by_row import PrivateSite
from fairshift.sites.splits import Part


@dataclass
class Host:
    """The sites under one shared encoding. Before there is one, they can only be described."""

    plan: Plan
    sites: Mapping[str, Site]
    encoding_text: str | None = None
    _statistics: dict[int, dict[str, SiteStatistics]] = field(default_factory=dict)

    @classmethod
    def of_rows(cls, plan: Plan, rows: EncodedRows, scorer: Scorer) -> "Host":
        """For rows that are encoded already, and a scorer that exists."""
        host = cls(plan, {})
        host.names, host.rows, host.scorer = list(rows.sites), rows, scorer
        return host

    @cached_property
    def names(self) -> list[str]:
        return list(self.sites)

    @cached_property
    def shared_encoding(self) -> SharedEncoding:
        return SharedEncoding.model_validate_json(self.encoding_text or "")

    @cached_property
    def rows(self) -> EncodedRows:
        return EncodedRows.encode(list(self.sites.values()), self.shared_encoding)

    @cached_property
    def scorer(self) -> Scorer:
        if self.plan.given:
            return ColumnScorer()
        settings, shape = self.plan.settings, Architecture.for_run(self.plan, self.shared_encoding)
        return build_scorer(shape, settings.seed, settings.device)

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        if fits not in self._statistics:
            each = {name: site_statistics(site, fits) for name, site in self.sites.items()}
            self._statistics[fits] = each
        return self._statistics[fits]

    def able_to_train(self, fold: int) -> list[str]:
        training = self.rows.counts[fold, :, Part.TRAIN].sum(axis=(1, 2))
        return [site for site, trains in zip(self.names, training, strict=True) if trains]

    def exact(self) -> "Host":
        """The same rows, for answers that stay here. It scores them as `predict` would."""
        settings = self.plan.settings.model_copy(update={"secure": False, "min_sites": None})
        host = Host(replace(self.plan, settings=settings), self.sites, self.encoding_text)
        host.names, host.rows = self.names, self._whole_rows
        return host

    def fingerprint_of(self, site: str) -> int:
        """For the site's own folder."""
        own = self.sites[site]
        return int(own.source.row_hashes[own.rows].sum())

    @property
    def _whole_rows(self) -> EncodedRows:
        return self.rows

    def answer(self, requests: list[Request], states: States) -> list[Estimate]:
        worker = self._scoring_worker if requests[0].weights else Worker(self)
        return worker.answer(requests, states)

    @cached_property
    def _scoring_worker(self) -> Worker:
        if not hasattr(self.scorer, "named_parameters"):
            return Worker(self)
        from fairshift.client.network_worker import NetworkWorker  # Only a network needs torch.

        return NetworkWorker(self, self.plan, len(self.shared_encoding.groups))


@dataclass(kw_only=True)
class PrivateHost(Host):
    """Sites whose rows were each read by itself. All that they compute passes the `noiser`."""

    sites: Mapping[str, Site] = field(default_factory=dict)
    private_sites: Sequence[PrivateSite]
    noiser: Noiser

    @cached_property
    def names(self) -> list[str]:
        return [site.name for site in self.private_sites]

    @cached_property
    def rows(self) -> EncodedRows:
        encoding, outline = self.shared_encoding.encodings[0], Outline.of(self.plan.settings)
        require_schemas_columns(encoding, outline)
        return EncodedRows.encode_privately(
            self.private_sites,
            lambda site, rows: encoding.encode(site.inputs.__getitem__, rows),
            len(outline.groups),
        )

    @cached_property
    def scorer(self) -> Scorer:
        return EffectsScorer(self.shared_encoding.encodings[0])

    def fingerprint_of(self, site: str) -> int:
        return self.private_sites[self.names.index(site)].fingerprint

    @property
    def _whole_rows(self) -> EncodedRows:
        """Each counts once, and not by its share of its person."""
        return replace(self.rows, weights=None)

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        raise Refusal(ONLY_NOISY)

    def able_to_train(self, fold: int) -> list[str]:
        raise Refusal(ONLY_NOISY)

    def answer(self, requests: list[Request], states: States) -> list[Estimate]:
        return [
            Estimate.of(one, [stacked([self._release(one.narrowed([site])) for site in one.sites])])
            for one in requests
        ]

    def _release(self, request: Request) -> Arrays:
        stack = Stack(request, self)
        return self.noiser.release(request, lambda: request.queries[0].compute(stack))
