"""Encoders for grey images of any size. Each takes the width of its output."""

from collections.abc import Callable

from torch import Tensor, nn

SIDE = 4


class SmallCnn(nn.Module):
    """Halves the image down to a 4 × 4 map. From the third halving on, one layer serves again."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.first = nn.Sequential(_halving(1, 16), _halving(16, 32))
        self.again = _halving(32, 32)
        self.output = nn.Linear(32 * SIDE**2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.first(images)
        while maps.shape[-1] >= 2 * SIDE:
            maps = self.again(maps)
        if maps.shape[-1] != SIDE:
            maps = nn.functional.adaptive_avg_pool2d(maps, SIDE)
        return self.output(maps.flatten(1))


def _halving(channels: int, wider: int) -> nn.Module:
    """Group norms keep no statistics, so sites' models average cleanly."""
    return nn.Sequential(nn.Conv2d(channels, wider, 3, 2, 1), nn.GroupNorm(4, wider), nn.ReLU())


def resnet18(outputs: int) -> nn.Module:
    import torchvision  # Slow to load, and no other model needs it.

    network: nn.Module = torchvision.models.resnet18(num_classes=outputs)
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    return network


ENCODERS: dict[str, Callable[[int], nn.Module]] = {"cnn": SmallCnn, "resnet18": resnet18}
