"""One way to differentiate, for eager runs and for `torch.func` and `torch.compile` alike."""

from collections.abc import Callable

import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def gradient(function: Callable[[Tensors], Tensor], at: Tensors) -> tuple[Tensors, Tensor]:
    """The gradients of the sum of the function's values, and those values."""
    # Autograd is quicker, and lets a user's loss hold batch norms or call autograd itself.
    leaves = None if torch.compiler.is_compiling() else _leaves(at)
    if leaves is None:
        return torch.func.grad(lambda x: ((y := function(x)).sum(), y), has_aux=True)(at)
    values = function(leaves)
    gradients = torch.autograd.grad(values.sum(), list(leaves.values()), materialize_grads=True)
    return dict(zip(at, map(Tensor.detach, gradients), strict=True)), values.detach()


def _leaves(tensors: Tensors) -> Tensors | None:
    """None inside a transform of `torch.func`, which refuses to make them."""
    try:
        return {name: value.detach().requires_grad_() for name, value in tensors.items()}
    except RuntimeError:
        return None
