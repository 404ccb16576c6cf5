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
        if recipe.translator_layers == "convolutional":
            return ConvolutionalGenerator(conditions, recipe)
        return DenseGenerator(self, conditions, recipe)

    def critic(self, conditions: int, domains: int, recipe: Recipe) -> nn.Module:
        if recipe.translator_layers == "convolutional":
            return ConvolutionalCritic(self.shape[-1], conditions, domains, recipe)
        return DenseCritic(math.prod(self.shape), conditions, domains, recipe)


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.layers(values)


class DenseGenerator(nn.Module):
    """Moves numbers or pixels, and gives each category as shares. It starts as the identity."""

    def __init__(self, layout: Layout, conditions: int, recipe: Recipe) -> None:
        super().__init__()
        columns, width = math.prod(layout.shape), recipe.translator_width
        blocks = [
            Residual(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(recipe.translator_blocks)
        ]
        last = nn.Linear(width, columns)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.change = nn.Sequential(
            nn.Linear(columns + conditions, width), *blocks, nn.ReLU(), last
        )
        self.sizes = [columns - sum(layout.categories), *layout.categories]

    def forward(self, rows: Tensor, condition: Tensor) -> Tensor:
        flat = rows.flatten(1)
        numbers, *categories = flat.split(self.sizes, -1)
        shift, *changes = self.change(torch.cat([flat, condition], -1)).split(self.sizes, -1)
        shares = [
            (own * math.log(_KEEP_ODDS * own.shape[-1]) + change).softmax(-1)
            for own, change in zip(categories, changes, strict=True)
        ]
        return torch.cat([numbers + shift, *shares], -1).view_as(rows)


class DenseCritic(nn.Module):
    def __init__(self, columns: int, conditions: int, domains: int, recipe: Recipe) -> None:
        super().__init__()
        widths = [columns + conditions] + [recipe.translator_width] * recipe.critic_depth
        hidden = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.LeakyReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(widths[-1], 1 + domains))

    def forward(self, rows: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """How real each row looks, and its domain's logits."""
        outputs = self.layers(torch.cat([rows.flatten(1), condition], -1))
        return outputs[:, :1], outputs[:, 1:]


class ConvolutionalGenerator(nn.Module):
    """StarGAN's generator, which draws the whole image anew."""

    def __init__(self, conditions: int, recipe: Recipe) -> None:
        super().__init__()
        width = recipe.translator_width
        widths = [width, 2 * width, 4 * width]

        def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
            return [layer, nn.InstanceNorm2d(layer.out_channels, affine=True), nn.ReLU()]

        layers = normed(nn.Conv2d(1 + conditions, width, 7, 1, 3, bias=False))
        for narrow, wide in pairwise(widths):
            layers += normed(nn.Conv2d(narrow, wide, 4, 2, 1, bias=False))
        for _ in range(recipe.translator_blocks):
            first, second = (nn.Conv2d(4 * width, 4 * width, 3, 1, 1, bias=False) for _ in range(2))
            layers.append(Residual(*normed(first), *normed(second)[:-1]))
        for wide, narrow in pairwise(widths[::-1]):
            layers += normed(nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False))
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, 1, 7, 1, 3, bias=False), nn.Tanh())

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        size = images.shape[-1]
        # Halving twice and doubling twice gives back only a multiple of four.
        padded = nn.functional.pad(images, (0, -size % 4) * 2)
        with mixed_precision(images):
            return self.layers(_with_planes(padded, condition))[..., :size, :size].float()


class ConvolutionalCritic(nn.Module):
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
