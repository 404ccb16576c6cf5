"""Modules and optimisers as plain arrays, for checkpoints; and the precision they run in."""

from typing import Any

import torch
from torch import Tensor, nn


def adam(module: nn.Module, rate: float, **options: Any) -> torch.optim.Optimizer:
    options = {"weight_decay": 0.0} | options
    return torch.optim.AdamW(module.parameters(), rate, fused=True, **options)


def snapshot(module: nn.Module, *optimizers: torch.optim.Optimizer) -> dict[str, Any]:
    """Shares memory with the module, so store it before the next step."""

    def arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
        return {name: value.cpu().numpy() for name, value in tensors.items()}

    moments = [optimizer.state_dict()["state"] for optimizer in optimizers]
    return {
        "module": arrays(module.state_dict()),
        "optimizers": [{at: arrays(own) for at, own in state.items()} for state in moments],
    }


def restore(stored: dict[str, Any], module: nn.Module, *optimizers: torch.optim.Optimizer) -> None:
    def tensors(arrays: dict[str, Any]) -> dict[str, Tensor]:
        return {name: torch.tensor(value) for name, value in arrays.items()}

    module.load_state_dict(tensors(stored["module"]))
    for optimizer, state in zip(optimizers, stored["optimizers"], strict=True):
        moments = {int(at): tensors(own) for at, own in state.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def mixed_precision(values: Tensor) -> torch.autocast:
    """bfloat16 for images on a GPU that has it. Its range is float32's, so no loss is scaled."""
    wanted = values.is_cuda and values.dim() == 4 and torch.cuda.is_bf16_supported(False)
    return torch.autocast(values.device.type, torch.bfloat16, enabled=wanted)
