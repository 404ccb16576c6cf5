"""Sites in a secure run. Their host's answers stay here, and what leaves each is a `Sealed`."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fairshift.aggregation.fixed_point import UNASKED, to_words
from fairshift.aggregation.masks import Masker
from fairshift.client.host import Host
from fairshift.client.private import PrivateHost
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.errors import Refusal
from fairshift.packing import Arrays, pack
from fairshift.protocol.answers import DIVERGED
from fairshift.protocol.messages import ToNode
from fairshift.protocol.questions import Question
from fairshift.protocol.sealed import COUNTS, FEDERATION, Sealed, require_alike_for_all
from fairshift.protocol.sealed_survey import Outline
from fairshift.sites.splits import Part


class Members:
    def __init__(self, host: Host | PrivateHost) -> None:
        self._host = host
        self._surveyed: tuple[int, dict[str, SiteStatistics]] | None = None
        self._trainers: dict[int, list[str]] = {}

    def reply(self, sent: ToNode, maskers: Mapping[str, Masker]) -> dict[str, Sealed]:
        """`maskers` has one for each of the host's sites."""
        if not (call := sent.call):
            raise Refusal("the run is secure, and this question asks for no masks")
        if not call.sequence:
            per_site = self._surveys(sent.fits) if sent.fits else {}
            outlines = {site: Outline.of(statistics) for site, statistics in per_site.items()}
            return {
                site: Sealed(offer=masker.offer(call.run), outline=outlines.get(site))
                for site, masker in maskers.items()
            }
        for question in sent.questions:
            require_alike_for_all(question)
        # The members are checked before any row is read.
        heard = _digest(sent)
        pads = {
            s: one.pad(call.run, call.sequence, call.offers, heard) for s, one in maskers.items()
        }
        shapes, terms, sealed = sent.masked_terms(self._host.plan.settings), self._terms(sent), {}
        for site, pad in pads.items():
            try:
                if site not in terms:
                    raise Refusal(DIVERGED)
                sealed[site] = Sealed(words=pad.mask(to_words(shapes, terms[site])))
            except Refusal as refusal:
                sealed[site] = Sealed(refusal=refusal.shareable)
        return sealed

    def _terms(self, sent: ToNode) -> dict[str, Arrays]:
        """Of each site whose terms are finite."""
        if sent.call and (form := sent.call.form):
            settings, per_site = self._host.plan.settings, self._surveys(form.fits)
            return {
                site: form.filled(statistics, settings) for site, statistics in per_site.items()
            }
        if sent.questions:
            return self._answers(sent.agreed, sent.questions)
        return {
            site: {COUNTS: own.astype(np.uint64)}
            for site, own in self._host.count(sent.agreed).items()
        }

    def _surveys(self, fits: int) -> dict[str, SiteStatistics]:
        if not self._surveyed or self._surveyed[0] != fits:
            self._surveyed = fits, self._host.column_statistics(fits)
        return self._surveyed[1]

    def _answers(
        self, shared_encoding: SharedEncoding, questions: list[Question]
    ) -> dict[str, Arrays]:
        """A site that has nothing to train on must answer too, and adds zeros."""
        terms: dict[str, Arrays] = {site.name: {} for site in self._host.sites}
        asked = {}
        for at, question in enumerate(questions):
            sites = self._able_to_train(question.fold) if question.round else list(terms)
            for idle in terms.keys() - sites:
                terms[idle] |= {f"{at}/{name}": np.zeros(to) for name, to in question.terms.items()}
            if sites:
                own = {
                    "sites": dict.fromkeys(sites, question.sites[FEDERATION]),
                    "by_site": [name.partition("/")[0] for name in question.terms],
                }
                asked[at] = question.model_copy(update=own)
        answers = self._host.worker(shared_encoding).answer([*asked.values()]) if asked else []
        for at, answer in zip(asked, answers, strict=True):
            if answer.total:
                raise Refusal(UNASKED)
            for place, site in enumerate(answer.sites):
                terms[site] |= {f"{at}/{name}": own[place] for name, own in answer.by_site.items()}
        unsound = {site for answer in answers for site in answer.left_out}
        return {site: own for site, own in terms.items() if site not in unsound}

    def _able_to_train(self, fold: int) -> list[str]:
        if fold not in self._trainers:
            assert isinstance(self._host, Host)
            sites = self._host.sites
            self._trainers[fold] = [one.name for one in sites if Part.TRAIN in one.parts(fold)]
        return self._trainers[fold]


def _digest(sent: ToNode) -> bytes:
    text, arrays = pack(sent)
    digest = hashlib.sha256(text.encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.digest()
