"""The first three stages of a ResNet, at whatever depth and width its weights have."""

import re
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from fairshift.errors import InputError

STAGES = 3
"""The fourth is specialised to ImageNet's classes."""
GRID = 2
"""Each channel is averaged over each quarter of the image, which keeps where things are."""
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_PLAIN_RESNET = re.compile(r"(layer[1-4]\.\d+\.)?(conv[123]|bn[123]|downsample\.[01]|fc)\.\w+")
_NORM_EPSILON = 1e-5


class ResNet:
    """Reads the names that torchvision and timm give to the weights."""

    def __init__(self, path: Path) -> None:
        try:
            stored = safetensors.torch.load_file(path)
            if strange := [name for name in stored if not _PLAIN_RESNET.fullmatch(name)]:
                raise ValueError(f"it has '{strange[0]}'")
            self._layers = _convolutions(stored)
            trial = self(np.zeros((16, 16, 3), np.uint8))
        except (safetensors.SafetensorError, ValueError, KeyError, RuntimeError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                "The backbone's weights must be those of a plain ResNet, as safetensors, under "
                "the names that torchvision and timm give them.",
                found=f"{path} does not fit: {fault}.",
            ) from None
        self.width = len(trial)

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Of one image, shaped (size, size, 3). In a batch, others would shift its last bits."""
        colours = torch.tensor(pixels)[None] / 255
        standard = (colours - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_SPREAD)
        maps = self._convolve("conv1", standard.float().permute(0, 3, 1, 2), 2).relu()
        maps = functional.max_pool2d(maps, 3, 2, 1)
        for stage in range(1, STAGES + 1):
            maps, number = self._block(f"layer{stage}.0", maps, 1 if stage == 1 else 2), 1
            while f"layer{stage}.{number}.conv1" in self._layers:
                maps, number = self._block(f"layer{stage}.{number}", maps, 1), number + 1
        if not maps.isfinite().all():
            raise ValueError("the backbone's output is not finite")
        return functional.adaptive_avg_pool2d(maps, GRID).flatten().numpy()

    def _block(self, name: str, maps: Tensor, stride: int) -> Tensor:
        """Two convolutions or a bottleneck's three. The first of 3 × 3 takes the stride."""
        strides = (1, stride, 1) if f"{name}.conv3" in self._layers else (stride, 1)
        change = self._convolve(f"{name}.conv1", maps, strides[0])
        for number, own in enumerate(strides[1:], 2):
            change = self._convolve(f"{name}.conv{number}", change.relu(), own)
        if f"{name}.downsample.0" in self._layers:
            maps = self._convolve(f"{name}.downsample.0", maps, stride)
        return (maps + change).relu()

    def _convolve(self, name: str, maps: Tensor, stride: int) -> Tensor:
        weight, bias = self._layers[name]
        return functional.conv2d(maps, weight, bias, stride, weight.shape[-1] // 2)


def _convolutions(stored: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    """Each one's weight and bias, with the batch norm that follows it folded in."""
    layers: dict[str, tuple[Tensor, Tensor]] = {}
    for name in (key.removesuffix(".weight") for key in stored if stored[key].dim() == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        mean, variance, scale, shift = (
            stored[f"{norm}.{part}"].float()
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        weight, bias = fuse_conv_bn_weights(
            stored[f"{name}.weight"].float(), None, mean, variance, _NORM_EPSILON, scale, shift
        )
        layers[name] = weight.contiguous(memory_format=torch.channels_last), bias
    return layers
