"""The fairness term, and the parts that several baselines share."""

import torch
from torch import Tensor, nn

from fairshift.client.objectives import rate_members
from fairshift.criteria import Criterion


def fairness_loss(
    scores: Tensor, cells: Tensor, groups: int, criterion: Criterion, weights: Tensor | None = None
) -> Tensor:
    """L_fair: Σ over the criterion's rates of the squared difference of groups' mean scores.

    With more than two groups it is the mean over pairs. An absent cell is in no pair.
    """
    members = rate_members(cells, groups, criterion, scores)
    if weights is not None:
        members = members * weights[:, None, None]
    sizes = members.sum(0)
    means = torch.tensordot(scores, members, 1) / sizes.where(sizes > 0, 1)
    return pair_difference(means, (sizes > 0).to(means)).sum()


def pair_difference(values: Tensor, present: Tensor) -> Tensor:
    """The mean of (a − b)² over pairs of present entries in the last dimension; 0 with no pair."""
    count = present.sum(-1)
    centre = (values * present).sum(-1) / count.clamp(min=1)
    deviations = (values - centre.unsqueeze(-1)) * present
    # Twice the sample variance is that mean, and takes linear time.
    return 2 * deviations.square().sum(-1) / (count - 1).clamp(min=1)


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values. Whatever made them climbs the loss that their reader descends."""
    fixed = values.detach()
    return fixed - weight * (values - fixed)


def discriminator(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))
