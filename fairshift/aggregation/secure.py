"""Secure aggregation. To the rest of the server, the sites are one site that holds every row."""

import secrets
from collections.abc import Mapping, Set

import numpy as np

from fairshift import limits
from fairshift.aggregation.aggregator import Aggregator, Connection
from fairshift.aggregation.estimate import DIVERGED, Estimate, SitesAbsent, describe_absences
from fairshift.aggregation.masks import CHECK_WORDS, Offer, unmask
from fairshift.aggregation.messages import FromNode, Masked, Masking
from fairshift.aggregation.plain import screen
from fairshift.encoding.statistics import SiteStatistics
from fairshift.errors import InputError, RunError, listing, one_line
from fairshift.methods import how_to_go_on
from fairshift.packing import Arrays
from fairshift.queries.columns import ColumnHistograms, ColumnSums
from fairshift.queries.fixed_point import OUT_OF_RANGE, from_words, word_count
from fairshift.queries.query import FEDERATION, Query, Request
from fairshift.queries.training import under


class SecureSum(Aggregator):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._offers: dict[str, Offer] = {}
        self._run, self._sequence = secrets.token_hex(16), 0

    @property
    def members(self) -> dict[str, str]:
        return {site: offer.maker for site, offer in self._offers.items()}

    def roll_call(self) -> list[str]:
        self._exchange_keys(fits=0)
        return [FEDERATION]

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        def total(query: Query) -> Arrays:
            return self._unmasked([Request(queries=[query], sites=[FEDERATION])])[0][0]

        names = {site: own.names for site, own in self._exchange_keys(fits).items() if own.names}
        self._require_all(names.keys(), {})
        query = ColumnSums.agreed(names, self.connection.settings, fits)
        sums = total(query)
        statistics = query.read(sums, names.values(), self.connection.settings)
        if histograms := ColumnHistograms.after(query, sums):
            histograms.complete(statistics, total(histograms))
        if self.one_source:  # Each site has counted the rows that the whole source lacks.
            left_out = statistics.left_out.items()
            statistics.left_out = {why: rows // len(names) for why, rows in left_out}
        return {FEDERATION: statistics}

    def sum(self, requests: list[Request]) -> list[Estimate]:
        estimates = []
        for request, values in zip(requests, self._unmasked(requests), strict=True):
            for query, own in zip(request.queries, values, strict=True):
                if query.kind in request.by_site:
                    own |= {name: array[None] for name, array in own.items()}
            estimates.append(screen(request, [Estimate(sites=[FEDERATION], values=values)], {}))
            if fault := estimates[-1].left_out.get(FEDERATION):
                raise RunError(
                    f"The sites' total is unsound: {fault}. Masks hide which site is at fault."
                )
        return estimates

    def _exchange_keys(self, fits: int) -> dict[str, Masked]:
        replies = self.connection.introduce(fits, Masking(run=self._run))
        masked = _by_site(replies)
        members = sorted(site for reply in replies for site in reply.sites)
        self._offers = {site: own.offer for site, own in masked.items() if own.offer}
        for site in members:
            if (pinned := self._offers[site].members if site in self._offers else []) != members:
                raise InputError(
                    f"The sites are {listing(members)}, but {site} has pinned "
                    f"{one_line(listing(pinned)) or 'none'}. "
                    "A secure run takes exactly the pinned sites."
                )
        return masked

    def _unmasked(self, requests: list[Request]) -> list[list[Arrays]]:
        """The totals, by request and query."""
        self._sequence += 1
        masking = Masking(run=self._run, sequence=self._sequence, offers=self._offers)
        sent = self.connection.message(requests, masking)
        shapes = sent.masked_shapes
        size = CHECK_WORDS + word_count(shapes)
        remedy = "Use fewer columns or folds, a smaller model, or bins=0."
        limits.enforce(size, limits.MASKED_VALUES, "masked words in a reply", remedy)
        masked = _by_site(self.connection.exchange(sent))
        sound = {
            site: own.words
            for site, own in masked.items()
            if own.words is not None and own.words.dtype == np.uint64 and own.words.shape == (size,)
        }
        self._require_all(sound.keys(), masked)
        total = from_words(shapes, unmask(sound[site] for site in self._offers))
        return [
            [under(f"{at}/{query}/", total) for query in range(len(request.queries))]
            for at, request in enumerate(requests)
        ]

    def _require_all(self, heard: Set[str], masked: Mapping[str, Masked]) -> None:
        """Asking the others again without a site would give its terms away by subtraction."""
        refusals = {site: own.refusal for site, own in masked.items()}
        reasons = self.connection.engine.failures | refusals
        absent = {
            site: one_line(reasons.get(site) or "it sent no sound reply")
            for site in self._offers.keys() - heard
        }
        if not absent:
            return
        remedy = f"Once all are ready, {how_to_go_on(self.connection.settings)}."
        if {DIVERGED, OUT_OF_RANGE} & {*absent.values()}:
            remedy = "Try a lower learning_rate, or mark numbers beyond 1e38 with --missing."
        error = SitesAbsent(
            f"A secure run needs every site, and stops without {describe_absences(absent)}. "
            + remedy
        )
        error.absent = absent
        raise error


def _by_site(replies: list[FromNode]) -> dict[str, Masked]:
    masked = {site: own for reply in replies for site, own in reply.masked.items()}
    return dict(sorted(masked.items()))
