"""Carrying out orders on encoded rows: tallies, and local training in stacks of bounded size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from fairshift import seeds
from fairshift.client.training import Clients, Loss, train_locally
from fairshift.encoding.rows import Rows
from fairshift.metrics.tally import Tally
from fairshift.models.classifier import Classifier, seeded
from fairshift.packing import Arrays
from fairshift.protocol.questions import Order, Replies
from fairshift.settings import Settings
from fairshift.sites.splits import Part

STACK_ROWS = 4096
STACK_WEIGHTS = 4_000_000
"""A stack holds at most this many rows a step, and this many weights, to stay near the cache."""
CUDA_FACTOR = 64


class _Share(NamedTuple):
    """The sites of one order that go into a stack."""

    order: Order
    replies: Replies
    span: slice

    @property
    def sites(self) -> list[str]:
        return self.order.sites[self.span]


@dataclass(frozen=True)
class Worker:
    settings: Settings
    loss: Loss | None
    model: Classifier
    rows: Rows
    training_groups: int
    stack: bool

    def answer(self, orders: list[Order]) -> list[Replies]:
        small = self.model.stackable and not self._on_cuda
        with _threads_to_spare() if small else nullcontext(1) as threads:
            replies = [self._tally(order) for order in orders]
            stacks = list(self._stacks(orders, replies))
            if min(threads, len(stacks)) > 1:
                with ThreadPoolExecutor(threads) as pool:
                    list(pool.map(lambda stack: self._train(stack, deepcopy(self.model)), stacks))
            else:
                for stack in stacks:
                    self._train(stack, self.model)
        return replies

    @property
    def _on_cuda(self) -> bool:
        return next(self.model.parameters()).is_cuda

    def _tally(self, order: Order) -> Replies:
        """The order's tallies, with room for the weights if it asks for training."""
        chosen, owners = self.rows.select(order.fold, order.sites, order.parts)
        self.model.assign(order.weights)
        scores, cells = self.model.scores(self.rows.features, chosen), self.rows.cells[chosen]
        shape = len(order.sites), len(order.parts), len(order.thresholds)
        decisions = scores >= order.thresholds[cells // 2]
        places = owners * 2 * shape[-1] + cells
        sites = [self.rows.sites[name] for name in order.sites]
        wanted = order.weights if order.round else {}
        return Replies(
            sites=order.sites,
            rows=self.rows.counts[order.fold, sites, Part.TRAIN].sum(axis=(1, 2)),
            tally=Tally.of(scores, decisions, places, shape, histogram=order.histograms),
            losses=np.zeros(len(sites)),
            weights={
                name: np.empty((len(sites), *one.shape), one.dtype) for name, one in wanted.items()
            },
        )

    def _stacks(self, orders: list[Order], replies: list[Replies]) -> Iterator[list[_Share]]:
        """Stacks of about equal size, which may span folds."""
        ends = np.cumsum([len(order.sites) if order.round else 0 for order in orders]).tolist()
        stacks = -(-ends[-1] // self._largest_stack(orders[0].weights))
        for stack in range(stacks):
            low, high = ends[-1] * stack // stacks, ends[-1] * (stack + 1) // stacks
            yield [
                _Share(order, reply, slice(max(low - start, 0), min(high, end) - start))
                for order, reply, start, end in zip(orders, replies, [0, *ends], ends, strict=False)
                if max(low, start) < min(high, end)
            ]

    def _largest_stack(self, weights: Arrays) -> int:
        if not (self.stack and self.model.stackable):
            return 1
        factor = CUDA_FACTOR if self._on_cuda else 1
        by_weights = factor * STACK_WEIGHTS // sum(value.size for value in weights.values())
        return max(1, min(factor * STACK_ROWS // self.settings.batch_size, by_weights))

    def _train(self, stack: list[_Share], model: Classifier) -> None:
        orders = [share.order for share in stack]
        sizes = [len(share.sites) for share in stack]
        names = [name for share in stack for name in share.sites]
        folds = np.repeat([order.fold for order in orders], sizes)
        place = folds, [self.rows.sites[name] for name in names], Part.TRAIN
        counts = self.rows.counts[place][:, : self.training_groups]
        clients = Clients(names, self.rows.starts[place], counts)
        told = _repeated([order.instructions for order in orders], sizes if sizes[1:] else [1])
        weights = [order.weights for order in orders]
        model.assign(_repeated(weights, sizes) if model.stackable else weights[0])

        round_number = orders[0].round
        assert self.loss and round_number
        # A user's encoder may draw for itself, as dropout does.
        own_draws = seeds.derive(self.settings.seed, "model", round_number, names[0])
        with nullcontext() if model.stackable else seeded(own_draws):
            losses = train_locally(
                model, self.loss, self.rows.features, clients, told, self.settings, round_number
            )
        trained = model.weights() if model.stackable else _repeated([model.weights()], [1])
        for share, end, size in zip(stack, np.cumsum(sizes), sizes, strict=True):
            share.replies.losses[share.span] = losses[end - size : end]
            for name, values in trained.items():
                share.replies.weights[name][share.span] = values[end - size : end]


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


def _repeated(items: list[Arrays], times: list[int]) -> Arrays:
    return {name: np.repeat([item[name] for item in items], times, axis=0) for name in items[0]}
