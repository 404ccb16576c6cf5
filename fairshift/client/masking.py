"""A site's side of secure aggregation. Its answers stay here, and masked words leave."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fairshift.aggregation.estimate import DIVERGED
from fairshift.aggregation.masks import Masker
from fairshift.aggregation.messages import Masked, ToNode, flattened
from fairshift.client.host import Host
from fairshift.client.site_states import States
from fairshift.errors import Refusal
from fairshift.packing import Arrays, pack
from fairshift.queries.columns import SiteNames
from fairshift.queries.fixed_point import to_words
from fairshift.queries.query import FEDERATION, Request
from fairshift.queries.training import update_in


def masked_reply(
    host: Host, sent: ToNode, maskers: Mapping[str, Masker], states: States
) -> dict[str, Masked]:
    """`maskers` has one for each of the host's sites."""
    if not (masking := sent.masking):
        raise Refusal("the run is secure, and this request asks for no masks")
    if not masking.sequence:
        per_site = host.column_statistics(sent.fits) if sent.fits else {}
        names = {site: SiteNames.of(statistics) for site, statistics in per_site.items()}
        return {
            site: Masked(offer=masker.offer(masking.run), names=names.get(site))
            for site, masker in maskers.items()
        }
    for request in sent.requests:
        _require_alike_for_all(request)
    # The members are checked before any row is read.
    asked = masking.run, masking.sequence, masking.offers, _digest(sent.among([]))
    pads = {site: masker.pad(*asked) for site, masker in maskers.items()}
    shapes, terms, masked = sent.masked_shapes, _terms(host, sent.requests, states), {}
    for site, pad in pads.items():
        try:
            if site not in terms:
                raise Refusal(DIVERGED)
            masked[site] = Masked(words=pad.mask(to_words(shapes, terms[site])))
        except Refusal as refusal:
            masked[site] = Masked(refusal=refusal.shareable)
    return masked


def _require_alike_for_all(request: Request) -> None:
    """A rule for one site, such as to select nobody, would give its sums away by subtraction."""
    for_all = request.narrowed([FEDERATION])
    if request.sites != for_all.sites or _digest(request.queries) != _digest(for_all.queries):
        raise Refusal("a masked request is put to every site, and names none")


def _terms(host: Host, requests: list[Request], states: States) -> dict[str, Arrays]:
    """Of each site whose arrays are finite. One that has nothing to train on adds zeros."""
    own = {}
    for at, request in enumerate(requests):
        if sites := host.able_to_train(request.fold) if update_in(request) else host.names:
            apart = [query.kind for query in request.queries]
            own[at] = request.model_copy(update={"sites": sites, "by_site": apart})
    estimates = dict(zip(own, host.answer([*own.values()], states), strict=True)) if own else {}

    def at_site(site: str, at: int) -> list[Arrays]:
        if at not in estimates or site not in estimates[at].sites:
            return [{name: np.zeros(one[name]) for name in one} for one in requests[at].shapes]
        place = estimates[at].sites.index(site)
        return [{name: one[name][place] for name in one} for one in estimates[at].values]

    return {
        site: flattened([at_site(site, at) for at in range(len(requests))])
        for site in host.names
        if not any(site in estimate.left_out for estimate in estimates.values())
    }


def _digest(content: object) -> bytes:
    text, arrays = pack(content)
    digest = hashlib.sha256(text.encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.digest()
