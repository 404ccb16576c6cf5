"""The worker for a network: a thread for each stack, and all of a stack's sites trained at once."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial

import torch

from fairshift.client.local_update import LocalTraining
from fairshift.client.site_states import States
from fairshift.client.worker import Answers, Shares, Worker, answer
from fairshift.models.classifier import Classifier
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.queries.query import Request
from fairshift.queries.stack import Holdings, Stack
from fairshift.queries.training import update_in

STACK_ROWS = 4096
"""A stack holds at most this many rows a step."""
CUDA_FACTOR = 64


class NetworkWorker(Worker):
    def __init__(self, holdings: Holdings, plan: Plan, training_groups: int) -> None:
        super().__init__(holdings)
        assert isinstance(holdings.scorer, Classifier)
        self.model, self._batch_size = holdings.scorer, plan.settings.batch_size
        self.training = LocalTraining(plan, holdings.rows, training_groups)
        self._spare_models: list[Classifier] = []
        _keep_freed_memory()
        self._pool: ThreadPoolExecutor | None = None
        self._on_cuda = next(self.model.parameters()).is_cuda

    def _answers(self, stacks: list[Shares], states: States) -> Iterable[Answers]:
        small = self.model.stackable and not self._on_cuda
        with _threads_to_spare() if small else nullcontext(1) as threads:
            pool = self._pool = self._pool or ThreadPoolExecutor(threads)
            # Compiling sets flags that every thread sees, so the stack that does it runs alone.
            compiles = _is_compiled(stacks[0].values()) and not self.training.compiler.tried
            alone = int(compiles) if min(threads, len(stacks)) > 1 else len(stacks)
            for shares in stacks[:alone]:
                yield self._answer(shares, self.model, states)
            yield from pool.map(partial(self._answer_in_thread, states=states), stacks[alone:])

    def _answer_in_thread(self, shares: Shares, states: States) -> Answers:
        try:
            model = self._spare_models.pop()
        except IndexError:
            model = deepcopy(self.model)
        answers = self._answer(shares, model, states)
        self._spare_models.append(model)
        return answers

    def _answer(self, shares: Shares, model: Classifier, states: States) -> Answers:
        requests = list(shares.values())
        updates: list[Arrays] = [{} for _ in requests]
        if update_in(requests[0]):
            updates = self.training.updates(requests, model, states)
        return [
            (at, answer(Stack(request, self.holdings, model, update)))
            for at, request, update in zip(shares, requests, updates, strict=True)
        ]

    def _stack_count(self, requests: list[Request], sites: int) -> int:
        count = super()._stack_count(requests, sites)
        if _is_compiled(requests) and sites > 2 * count + 1:
            count += count % 2  # Compiled stacks run side by side, and cores come in pairs.
        return count

    def _largest_stack(self, request: Request) -> int:
        sites = super()._largest_stack(request)
        if update_in(request):
            if not self.model.stackable:
                return 1
            sites = min(sites, STACK_ROWS // self._batch_size)
        return max(sites, 1) * (CUDA_FACTOR if self._on_cuda else 1)


def _keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, unless it has seen a larger block freed.

    Faulting those pages in again would take a tenth of each step. This block is never touched.
    """
    torch.empty(30 << 20, dtype=torch.uint8)


def _is_compiled(requests: Iterable[Request]) -> bool:
    return any(update and update.compiled for update in map(update_in, requests))


@contextmanager
def _threads_to_spare() -> Iterator[int]:
    """Takes torch's threads from single operations, so that they can run a stack each.

    Operations this small gain little from threads, and run ten times slower when one of the
    threads has to wait for a busy core.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)
