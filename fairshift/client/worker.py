"""Answering requests in stacks of sites, whose size bounds the memory."""

import math
from collections.abc import Iterable
from itertools import chain, groupby, pairwise
from operator import itemgetter

from fairshift.aggregation.estimate import Estimate
from fairshift.client.site_states import States
from fairshift.queries.query import Request
from fairshift.queries.stack import Holdings, Stack

STACK_VALUES = 4_000_000
"""A stack's answer holds at most this many values, to stay near the cache."""

Shares = dict[int, Request]
"""A stack's work: by their positions, the requests that it serves, narrowed to its sites."""
Answers = list[tuple[int, Estimate]]


class Worker:
    def __init__(self, holdings: Holdings) -> None:
        self.holdings = holdings

    def answer(self, requests: list[Request], states: States) -> list[Estimate]:
        """Each stack's total is added as it comes, so memory does not grow with the sites."""
        done = chain.from_iterable(self._answers(self._stacks(requests), states))
        return [
            Estimate.sum(requests[at], (answer for _, answer in pieces))
            for at, pieces in groupby(done, itemgetter(0))
        ]

    def _answers(self, stacks: list[Shares], states: States) -> Iterable[Answers]:
        for shares in stacks:
            yield [(at, answer(Stack(one, self.holdings))) for at, one in shares.items()]

    def _stacks(self, requests: list[Request]) -> list[Shares]:
        """Every site of every request in a line, cut into stacks of about equal size."""
        line = [(at, site) for at, request in enumerate(requests) for site in request.sites]
        count = self._stack_count(requests, len(line))
        cuts = [len(line) * stack // count for stack in range(count + 1)]
        return [
            {
                at: requests[at].narrowed([site for _, site in own])
                for at, own in groupby(line[start:end], itemgetter(0))
            }
            for start, end in pairwise(cuts)
        ]

    def _stack_count(self, requests: list[Request], sites: int) -> int:
        return math.ceil(sites / max(1, min(map(self._largest_stack, requests))))

    def _largest_stack(self, request: Request) -> int:
        values = sum(math.prod(shape) for own in request.shapes for shape in own.values())
        return STACK_VALUES // max(values, 1)


def answer(stack: Stack) -> Estimate:
    return Estimate.of(stack.request, [query.compute(stack) for query in stack.request.queries])
