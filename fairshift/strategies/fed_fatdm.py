"""FATDM's invariance (Pham, Zhang and Zhang, 2023) from sums. This federated form is ours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fairshift import limits
from fairshift.encoding.cell_means import ratio
from fairshift.errors import InputError
from fairshift.packing import Arrays
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.models.classifier import Classifier
    from fairshift.queries.query import Query
    from fairshift.strategies.federation import Federation

DIRECTIONS = 16
"""The most in which a cell's rows move. The means of k sites differ in k − 1."""
SHIFTS = "shifts"
"""The state, as (cell, direction, number). Standard normal draws times it give a row's move."""


class FedFatdm(FedAvg):
    """FATDM without pooling: penalises the logit's change under shifts like those among sites.

    It adds invariance_weight · (MSE(f(x), f(x + δ^y)) + MSE(f(x), f(x + δ^{y,a}))).
    f gives the logit. δ is a normal draw with twice the covariance, between sites, of the numbers'
    means in the row's cell: its label, or its label and group. That is the covariance of the
    difference between two sites.
    """

    fewest_masked_sites = 5

    invariance_weight: float = Field(1.0, ge=0)
    """γ, the weight of the invariance penalty."""

    def keeps_likelihood(self) -> bool:
        return not self.invariance_weight

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if settings.pixels:
            raise InputError(
                "fed-fatdm moves a table's numbers or a backbone's features, not pixels. "
                "Give --backbone, or use --method fatdm."
            )
        limits.enforce(
            2 * (len(groups) + 1) * numbers**2,
            limits.COVARIANCE_VALUES,
            "covariances of numbers",
            "Drop some columns, or merge groups.",
        )
        return super().check(settings, sites=sites, groups=groups, numbers=numbers)

    def ask_sites(
        self, state: Arrays, federation: Federation, ask: Callable[[Query], Arrays]
    ) -> Arrays:
        from fairshift.queries.site_means import Contributors, MeanScatter, MeanSums

        state, encoding = super().ask_sites(state, federation, ask), federation.encoding
        wanted = np.ones((federation.cells.size, encoding.numbers), int)
        covariances = np.zeros((2 + len(wanted), encoding.numbers, encoding.numbers))
        slots = encoding.ordinary_slots
        # A total of fewer sites is never asked for, so the server does not learn it.
        fewest = self.fewest_masked_sites if federation.settings.secure else 2
        if wanted.size:
            contributors = ask(Contributors(wanted=wanted, ordinary_slots=slots))["contributors"]
            wanted = (contributors[2:].round() >= fewest).astype(int)
        if wanted.any():
            sums = ask(MeanSums(wanted=wanted, ordinary_slots=slots))
            rows, centres = sums["rows"], ratio(sums["totals"], sums["rows"])
            sums = ask(MeanScatter(wanted=wanted, ordinary_slots=slots, centres=centres, rows=rows))
            degrees = np.sqrt(sums["degrees"].clip(min=0))
            covariances = ratio(sums["scatter"], degrees[:, :, None] * degrees[:, None])
        shifts = _square_roots(2 * covariances)
        if not shifts.any():
            federation.warnings.add(
                "fed-fatdm found no number whose mean differs between sites, so its penalty is 0. "
                f"It needs {fewest} sites that each have enough people of one group and label."
            )
        return state | {SHIFTS: shifts}

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        told = super().instruct(state, federation, round_number)
        if SHIFTS not in state:  # The first request is made once before that, to check its size.
            return told
        return told | {SHIFTS: state[SHIFTS], "ordinary_slots": federation.encoding.ordinary_slots}

    def draw_at_site(self, random: np.random.Generator, settings: Settings, told: Arrays) -> Arrays:
        shape = settings.local_steps, 2, settings.batch_size, told[SHIFTS].shape[1]
        return {"normals": random.standard_normal(shape)}

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        values, codes = batch.inputs
        encode = model.encoder_at(codes)
        logits = model.logits(encode(values))
        loss = self.objective(logits, batch)
        if not (self.invariance_weight and values.numel()):
            return loss
        with model.frozen_statistics():
            # Dropout or a batch's own statistics would pass for an effect of the move.
            unmoved = logits if model.stackable else model.logits(encode(values))
            for move in _moves(batch):
                change = model.logits(encode(values + move)) - unmoved
                loss = loss + self.invariance_weight * batch.mean(change.square())
        return loss


def _square_roots(covariances: np.ndarray) -> np.ndarray:
    """Of each one's largest directions. A variance that noise has left negative counts as 0."""
    variances, axes = np.linalg.eigh(covariances)
    roots = (axes * np.sqrt(variances.clip(min=0))[:, None]).swapaxes(1, 2)[:, -DIRECTIONS:]
    # An axis has no sign of its own, and a last bit must not choose one.
    return roots * np.where(roots @ np.cos(np.arange(roots.shape[-1])) < 0, -1, 1)[..., None]


def _moves(batch: Batch) -> list[Tensor]:
    """δ^y and δ^{y,a}, each as (site, row, number). A blank stays as it is."""
    import torch
    from torch.nn.functional import pad

    from fairshift.client.batch import entry

    shifts, (values, codes) = batch.instructions[SHIFTS], batch.inputs
    assert codes is not None
    columns, slots = batch.instructions["ordinary_slots"][:, None].unbind(-2)
    flags = pad(codes, (1, 0), value=-1).gather(-1, (columns + 1).expand_as(values))
    moves = []
    for at, cells in enumerate((batch.cells % 2, batch.cells + 2)):
        in_cell = cells[..., None] == torch.arange(shifts.shape[1], device=cells.device)
        normals = entry(batch.instructions["normals"], 1, batch.step)[:, at]
        by_cell = (in_cell[..., None] * normals[..., None, :]).flatten(-2)
        moves.append(by_cell @ shifts.flatten(1, 2) * (flags == slots))
    return moves
