"""Generators and critics. Each takes rows, and a condition of zeros and ones for every row."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from fairshift.central.torch_state import mixed_precision
from fairshift.central.translators.recipe import Recipe

_KEEP_ODDS = 200
"""An untrained generator keeps a category at these odds."""


@dataclass(frozen=True)
class Layout:
    """What a row looks like: a square of pixels, or numbers and then one-hot categories."""

    image_size: int | None
    numbers: int = 0
    categories: tuple[int, ...] = ()
    """The slots of each categorical column."""

    @property
    def shape(self) -> tuple[int, ...]:
        size = self.image_size
        return (1, size, size) if size else (self.numbers + sum(self.categories),)

    def generator(self, conditions: int, recipe: Recipe) -> nn.Module:
        if self.image_size:
            return ImageGenerator(conditions, recipe)
        return TableGenerator(self, conditions, recipe)

    def critic(self, conditions: int, domains: int, recipe: Recipe) -> nn.Module:
        if self.image_size:
            return ImageCritic(self.image_size, conditions, domains, recipe)
        return TableCritic(self.shape[0], conditions, domains, recipe)


class Residual(nn.Sequential):
    def forward(self, values: Tensor) -> Tensor:
        return values + super().forward(values)


class TableGenerator(nn.Module):
    """Moves the numbers, and gives each categorical column as shares. It starts as the identity."""

    def __init__(self, layout: Layout, conditions: int, recipe: Recipe) -> None:
        super().__init__()
        (columns,), width = layout.shape, recipe.translator_width
        blocks = [
            Residual(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(recipe.translator_blocks)
        ]
        last = _zeroed(nn.Linear(width, columns))
        self.change = nn.Sequential(
            nn.Linear(columns + conditions, width), *blocks, nn.ReLU(), last
        )
        self.sizes = [layout.numbers, *layout.categories]

    def forward(self, rows: Tensor, condition: Tensor) -> Tensor:
        numbers, *categories = rows.split(self.sizes, -1)
        shift, *changes = self.change(torch.cat([rows, condition], -1)).split(self.sizes, -1)
        shares = [
            (own * math.log(_KEEP_ODDS * own.shape[-1]) + change).softmax(-1)
            for own, change in zip(categories, changes, strict=True)
        ]
        return torch.cat([numbers + shift, *shares], -1)


class TableCritic(nn.Module):
    def __init__(self, columns: int, conditions: int, domains: int, recipe: Recipe) -> None:
        super().__init__()
        widths = [columns + conditions] + [recipe.translator_width] * recipe.critic_depth
        hidden = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.LeakyReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(widths[-1], 1 + domains))

    def forward(self, rows: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """How real each row looks, and its domain's logits."""
        outputs = self.layers(torch.cat([rows, condition], -1))
        return outputs[:, :1], outputs[:, 1:]


class ImageGenerator(nn.Module):
    """StarGAN's generator. If additive, it draws a change to the image, and starts from none."""

    def __init__(self, conditions: int, recipe: Recipe) -> None:
        super().__init__()
        width, self.additive = recipe.translator_width, recipe.additive
        widths, edge = [width, 2 * width, 4 * width], 3 if self.additive else 7

        def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
            # A norm of each channel by itself erases the condition's planes but for their
            # borders, which a short training cannot make up for.
            groups = 1 if self.additive else layer.out_channels
            return [layer, nn.GroupNorm(groups, layer.out_channels), nn.ReLU()]

        layers = normed(nn.Conv2d(1 + conditions, width, edge, 1, edge // 2, bias=False))
        for narrow, wide in pairwise(widths):
            layers += normed(nn.Conv2d(narrow, wide, 4, 2, 1, bias=False))
        for _ in range(recipe.translator_blocks):
            first, second = (nn.Conv2d(4 * width, 4 * width, 3, 1, 1, bias=False) for _ in range(2))
            layers.append(Residual(*normed(first), *normed(second)[:-1]))
        for wide, narrow in pairwise(widths[::-1]):
            layers += normed(nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False))
        last = nn.Conv2d(width, 1, edge, 1, edge // 2, bias=False)
        self.layers = nn.Sequential(*layers, _zeroed(last) if self.additive else last, nn.Tanh())

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        size = images.shape[-1]
        # Halving twice and doubling twice gives back only a multiple of four.
        padded = nn.functional.pad(images, (0, -size % 4) * 2)
        with mixed_precision(images):
            drawn = self.layers(_with_planes(padded, condition))[..., :size, :size].float()
        return images + 2 * drawn if self.additive else drawn


class ImageCritic(nn.Module):
    def __init__(self, size: int, conditions: int, domains: int, recipe: Recipe) -> None:
        super().__init__()
        depth = min(recipe.critic_depth, int(math.log2(size)))
        widths = [1 + conditions, *(recipe.translator_width << layer for layer in range(depth))]
        self.layers = nn.Sequential()
        for narrow, wide in pairwise(widths):
            self.layers.extend([nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.01)])
        self.patches = nn.Conv2d(widths[-1], 1, 3, 1, 1, bias=False)
        self.domain = nn.Conv2d(widths[-1], domains, size >> depth, bias=False) if domains else None

    def forward(self, images: Tensor, condition: Tensor) -> tuple[Tensor, Tensor | None]:
        """How real each patch looks, and the domain's logits."""
        with mixed_precision(images):
            maps = self.layers(_with_planes(images, condition))
            logits = self.domain(maps).flatten(1).float() if self.domain else None
            return self.patches(maps).flatten(1).float(), logits


def _with_planes(images: Tensor, condition: Tensor) -> Tensor:
    planes = condition[..., None, None].expand(-1, -1, *images.shape[-2:])
    return torch.cat([images, planes], 1).contiguous(memory_format=torch.channels_last)


def _zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
