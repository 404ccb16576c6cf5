"""The network against torchvision's own, and weights that are of another kind."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from fairshift.backbones.resnet import ResNet
from fairshift.errors import InputError
from tests.support.pictures import tiny_backbone


@pytest.mark.slow
@pytest.mark.parametrize("block", ["BasicBlock", "Bottleneck"])
def test_features_are_torchvisions_third_stage_averaged_over_quarters(block):
    from torchvision.models import resnet
    from torchvision.transforms import functional

    torch.manual_seed(0)
    network = resnet.ResNet(getattr(resnet, block), [2, 1, 3, 1])
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                values.detach().uniform_(0.1, 1)
    safetensors.torch.save_file(network.state_dict(), "model.safetensors")
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    standard = functional.normalize(
        functional.to_tensor(pixels), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        maps = torch.nn.Sequential(*list(network.children())[:7]).eval()(standard[None])
    quarters = maps.reshape(-1, 2, 2, 2, 2).mean((2, 4)).flatten()
    ours = ResNet(Path("model.safetensors"))(pixels)
    assert ours == pytest.approx(quarters.numpy(), abs=1e-5 * float(quarters.max()))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"layer1.0.se.fc1.weight": torch.ones(1)}, "it has 'layer1.0.se.fc1.weight'"),
        ({"layer3.0.conv2.weight": None}, "it lacks 'layer3.0.conv2'"),
        ({"bn1.running_var": None}, "it lacks 'bn1.running_var'"),
        ({"conv1.weight": torch.ones(4, 1, 7, 7)}, "channels"),
        ({"bn1.bias": torch.full((4,), torch.nan)}, "not finite"),
    ],
)
def test_other_weights_are_refused(change, fault):
    path = Path(tiny_backbone(), "model.safetensors")
    changed = safetensors.torch.load(path.read_bytes()) | change
    safetensors.torch.save_file({k: v for k, v in changed.items() if v is not None}, path)
    with pytest.raises(InputError, match=f"plain ResNet.*{fault}"):
        ResNet(path)


def test_a_pickle_is_never_opened_as_one():
    torch.save({"conv1.weight": torch.ones(1)}, "model.safetensors")
    with pytest.raises(InputError, match="as safetensors"):
        ResNet(Path("model.safetensors"))
