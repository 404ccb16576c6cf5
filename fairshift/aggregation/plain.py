"""The plain sum, of which the server sees every term. No answer enters it unchecked."""

from collections.abc import Mapping

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import DIVERGED, Estimate, is_finite
from fairshift.aggregation.messages import FromNode
from fairshift.encoding.statistics import SiteStatistics
from fairshift.queries.query import Request


class PlainSum(Aggregator):
    def roll_call(self) -> list[str]:
        return sorted(site for reply in self.connection.introduce(0) for site in reply.sites)

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        replies = self.connection.introduce(fits)
        return {site: own for reply in replies for site, own in reply.statistics.items()}

    def sum(self, requests: list[Request]) -> list[Estimate]:
        replies = self.connection.exchange(self.connection.message(requests))
        return totals(requests, replies, self.connection.engine.failures)


def totals(
    requests: list[Request], replies: list[FromNode], failures: Mapping[str, str]
) -> list[Estimate]:
    return [
        screen(request, [one.estimates[at] for one in replies if at in one.estimates], failures)
        for at, request in enumerate(requests)
    ]


def screen(request: Request, answers: list[Estimate], failures: Mapping[str, str]) -> Estimate:
    """The total of the sound answers. It is the same bytes in whichever order they came."""
    left_out = {site: failures.get(site, "it did not answer") for site in request.sites}
    sound = []
    for answer in sorted(answers, key=lambda answer: answer.sites):
        left_out |= dict.fromkeys(left_out.keys() & answer.left_out, DIVERGED)
        awaited = left_out.keys() & answer.sites
        if len(awaited) < len(answer.sites):
            left_out |= dict.fromkeys(awaited, "it answers twice, or unasked")
        elif awaited and (fault := _fault(request, answer)):
            left_out |= dict.fromkeys(awaited, fault)
        elif awaited:
            sound.append(answer)
            for site in awaited:
                del left_out[site]
    return Estimate.sum(request, sound).model_copy(update={"left_out": left_out})


def _fault(request: Request, answer: Estimate) -> str | None:
    wanted = []
    for query, shapes in zip(request.queries, request.shapes, strict=True):
        sites = (len(answer.sites),) if query.kind in request.by_site else ()
        wanted.append({name: sites + shape for name, shape in shapes.items()})
    found = [{name: array.shape for name, array in own.items()} for own in answer.values]
    arrays = [array for own in answer.values for array in own.values()]
    if found != wanted or any(array.dtype.kind not in "iuf" for array in arrays):
        return "its arrays have the wrong shape"
    if not all(is_finite(array.ravel()) for array in arrays):
        return DIVERGED
    for query, sums in zip(request.queries, answer.values, strict=True):
        if fault := query.fault(sums, answer.sites):
            return fault
    return None
