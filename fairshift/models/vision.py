"""Encoders for grey images of any size. Each takes the width of its output."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn


def small_cnn(outputs: int) -> nn.Module:
    """Group norms keep no statistics, so sites' models average cleanly."""
    layers: list[nn.Module] = []
    for channels, wider in pairwise((1, 16, 32, 64)):
        layers += [nn.Conv2d(channels, wider, 3, 2, 1), nn.GroupNorm(4, wider), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(1024, outputs))


def resnet18(outputs: int) -> nn.Module:
    import torchvision  # Slow to load, and no other model needs it.

    network: nn.Module = torchvision.models.resnet18(num_classes=outputs)
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    return network


ENCODERS: dict[str, Callable[[int], nn.Module]] = {"cnn": small_cnn, "resnet18": resnet18}
