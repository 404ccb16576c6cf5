"""The fairness loss φ, worst-fair examples and MMD. All keep their leading dimensions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fairshift.client.batch import Batch
from fairshift.client.gradients import gradient
from fairshift.criteria import RATE_LABELS, Criterion

_LABEL_COUNTS = {criterion: labels.T.tolist() for criterion, labels in RATE_LABELS.items()}
"""As (label, rate), in lists: `torch.compile` fails on a global NumPy array."""


def rate_members(cells: Tensor, groups: int, criterion: Criterion, like: Tensor) -> Tensor:
    """1 where a row counts towards a group's rate, as (..., row, rate, group)."""
    counted = torch.tensor(_LABEL_COUNTS[criterion]).to(like)[:, :, None]
    own_group = torch.eye(groups).to(like)[:, None, None, :]
    return (own_group * counted).flatten(0, 1)[cells]


class SoftGap:
    """φ: a criterion's gap with scores in place of decisions. An absent cell adds nothing."""

    def __init__(
        self,
        cells: Tensor,
        groups: int,
        criterion: Criterion,
        like: Tensor,
        importance: Tensor | None = None,
    ) -> None:
        members = rate_members(cells, groups, criterion, like)
        if importance is not None:
            members = members * importance[..., None, None]
        sizes = members.sum(-3, keepdim=True)
        averaging = members / sizes.where(sizes > 0, 1)
        # The gap is max(rate) + max(-rate), so one product and one maximum give both ends.
        self._signed = torch.stack([averaging, -averaging], -2).flatten(-3)
        absent = torch.stack([sizes, sizes], -2) == 0
        self._barred = absent.squeeze(-4) * like.new_tensor(-4)

    def __call__(self, logits: Tensor) -> Tensor:
        rates = (logits.sigmoid().unsqueeze(-2) @ self._signed).reshape(self._barred.shape)
        return (rates + self._barred).amax(-1).sum(-1).relu().sum(-1)


class PricedGap:
    """A site's term of a penalty on the federation's gap, from the server's price for each cell."""

    def __init__(self, batch: Batch, prices: Tensor) -> None:
        self._batch, self._prices = batch, batch.by_cell(prices)

    def __call__(self, logits: Tensor) -> Tensor:
        batch = self._batch
        return batch.mean(self._prices * soft_decisions(logits, batch.settings.threshold))


def soft_decisions(logits: Tensor, threshold: float) -> Tensor:
    """Scores, moved so that they are 1/2 at the threshold."""
    return (logits - math.log(threshold / (1 - threshold))).sigmoid()


def worst_fair(
    unfairness: Callable[[Tensor], Tensor],
    values: Tensor,
    *,
    steps: int,
    step_size: float,
    radius: float,
    pixels: bool = False,
) -> Tensor:
    """Projected gradient ascent on `unfairness`, within an L∞ ball around the original values."""
    low, high = values - radius, values + radius
    if pixels:
        low, high = low.clamp(min=-1), high.clamp(max=1)
    for _ in range(steps):
        ascent = gradient(lambda at: unfairness(at["values"]), {"values": values})[0]["values"]
        values = values.add(ascent.detach().sign(), alpha=step_size).clamp(low, high)
    return values


def squared_mmd(
    points: Tensor, reference: Tensor, width: float, importance: Tensor | None = None
) -> Tensor:
    """With the kernel exp(-|x - y|² / (2 · width² · dimensions)), on (..., row, dimension).

    Where the reference takes no gradient, its own term is a constant, and is left out.
    Each of the points counts by its `importance`.
    """
    rows, drawn = points.shape[-2], reference.shape[-2]
    reference = reference.expand(*points.shape[:-2], -1, -1)
    signed = torch.cat([points.new_full((rows,), 1 / rows), points.new_full((drawn,), -1 / drawn)])
    moving = rows + drawn * reference.requires_grad
    scaled = torch.cat([points, reference], -2) / (width * math.sqrt(points.shape[-1]))
    half_norms = scaled.square().sum(-1, keepdim=True) / -2
    ones = torch.ones_like(half_norms)
    # One product gives -|x - y|² / 2. The kernel is symmetric, so y is held and the sum doubled.
    x = torch.cat([scaled, half_norms, ones], -1)[..., :moving, :]
    exponents = torch.cat([scaled, ones, half_norms], -1).detach() @ x.mT
    exponents.detach().clamp_min_(-40)  # Subnormal numbers are slow.
    kernel = exponents.exp_()
    if importance is None:
        sums = signed * (kernel @ signed[:moving] if moving > rows else kernel.sum(-1) / rows)
    else:
        shares = importance / importance.sum(-1, keepdim=True)
        signed = torch.cat([shares, signed[rows:].expand(*shares.shape[:-1], -1)], -1)
        sums = signed * (kernel * signed[..., None, :moving]).sum(-1)
    return 2 * sums.sum(-1) - sums[..., :moving].detach().sum(-1)
