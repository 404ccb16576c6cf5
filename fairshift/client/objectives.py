"""The fairness loss φ, worst-fair examples and MMD. All keep their leading dimensions."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from fairshift.criteria import RATE_LABELS, Criterion


def rate_members(cells: Tensor, groups: int, criterion: Criterion, like: Tensor) -> Tensor:
    """1 where a row counts towards a group's rate, as (..., row, rate, group)."""
    return _members_by_cell(groups, criterion).to(like)[cells]


@cache
def _members_by_cell(groups: int, criterion: Criterion) -> Tensor:
    labels = torch.as_tensor(RATE_LABELS[criterion], dtype=torch.float32)
    return torch.einsum("ah,ky->aykh", torch.eye(groups).to(labels), labels).flatten(0, 1)


class SoftGap:
    """φ: a criterion's gap with scores in place of decisions. An absent cell adds nothing."""

    def __init__(self, cells: Tensor, groups: int, criterion: Criterion, like: Tensor) -> None:
        members = rate_members(cells, groups, criterion, like)
        sizes = members.sum(-3, keepdim=True)
        averaging = members / sizes.clamp(min=1)
        # The gap is max(rate) + max(-rate), so one product and one maximum give both ends.
        self._signed = torch.stack([averaging, -averaging], -2).flatten(-3)
        absent = torch.stack([sizes, sizes], -2) == 0
        self._barred = absent.squeeze(-4) * like.new_tensor(-4)

    def __call__(self, logits: Tensor) -> Tensor:
        rates = (logits.sigmoid().unsqueeze(-2) @ self._signed).reshape(self._barred.shape)
        return (rates + self._barred).amax(-1).sum(-1).relu().sum(-1)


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
        point = values.detach().requires_grad_()
        (slope,) = torch.autograd.grad(unfairness(point).sum(), point)
        values = values.add(slope.sign_(), alpha=step_size).clamp_(low, high)
    return values


def squared_mmd(points: Tensor, reference: Tensor, width: float) -> Tensor:
    """With the kernel exp(-|x - y|² / (2 · width² · dimensions)), on (..., row, dimension).

    Where the reference takes no gradient, its own term is a constant, and is left out.
    """
    rows, drawn = points.shape[-2], reference.shape[-2]
    reference = reference.expand(*points.shape[:-2], -1, -1)
    signed = torch.cat([points.new_full((rows,), 1 / rows), points.new_full((drawn,), -1 / drawn)])
    moving = rows + drawn * reference.requires_grad
    scaled = torch.cat([points, reference], -2) / (width * math.sqrt(points.shape[-1]))
    return _KernelSum.apply(scaled, signed[:moving].outer(signed), moving)


class _KernelSum(torch.autograd.Function):
    """Σ w_ij · exp(-|p_i - p_j|² / 2) over the pairs with an end among the first `moving` points.

    The gradient falls out of the same matrix product as the value, so the kernel is never kept.
    """

    @staticmethod
    def forward(context: Any, points: Tensor, pair_weights: Tensor, moving: int) -> Tensor:
        half_norms = points.square().sum(-1, keepdim=True) / -2
        ones = torch.ones_like(half_norms)
        left = torch.cat([points, half_norms, ones], -1)[..., :moving, :] * math.log2(math.e)
        right = torch.cat([points, ones, half_norms], -1)
        # exp2 is three times as quick as exp, and the floor avoids slow subnormal numbers.
        kernel = (left @ right.mT).clamp_(-60, 0).exp2_().mul_(pair_weights)
        sums = (right[..., :-1].mT @ kernel.mT).mT
        pulls, masses = sums[..., :-1], sums[..., -1:]
        context.slope = torch.zeros_like(points)
        context.slope[..., :moving, :] = 2 * (pulls - masses * points[..., :moving, :])
        return masses.sum((-1, -2)) + kernel[..., moving:].sum((-1, -2))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.slope * gradient[..., None, None], None, None
