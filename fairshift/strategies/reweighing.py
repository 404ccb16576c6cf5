"""Reweighing (Kamiran and Calders, 2012)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from fairshift.packing import Arrays
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.strategies.federation import Federation


class Reweighing(FedAvg):
    """Reweighs rows by n(a) · n(y) / (n · n(a, y)), which makes group and label independent."""

    counts: Literal["global", "local"] = "global"
    """Whether the weights come from the federation's counts, or from each site's own."""

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        told = super().instruct(state, federation, round_number)
        return told | ({"cells": federation.cells.astype(float)} if self.counts == "global" else {})

    def objective(self, logits: Tensor, batch: Batch) -> Tensor:
        cells = batch.instructions.get("cells", batch.counts)
        return batch.cross_entropy(logits, independence_weights(cells))


def independence_weights(cells: Tensor) -> Tensor:
    """From counts by (..., group, label)."""
    expected = cells.sum(-1, keepdim=True) * cells.sum(-2, keepdim=True)
    return expected / (cells.sum((-1, -2), keepdim=True) * cells.clamp(min=1))
