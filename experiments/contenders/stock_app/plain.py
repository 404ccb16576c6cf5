"""WFDS and FedAvg as one would write them in plain PyTorch, a client at a time."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional


@cache
def load_work(folder):
    """The settings, and each client's (inputs, labels, groups), read once in a process."""
    settings = json.loads((Path(folder) / "settings.json").read_text())
    arrays = np.load(Path(folder) / "rows.npz")
    columns = [torch.from_numpy(arrays[name]) for name in ("inputs", "labels", "groups")]
    pieces = [column.split(arrays["sizes"].tolist()) for column in columns]
    return settings, list(zip(*pieces, strict=True))


class Network(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, 16))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(16, 1))

    def forward(self, inputs):
        return self.head(self.encoder(inputs)).squeeze(1)


def train_client(model, rows, settings):
    optimizer = torch.optim.SGD(model.parameters(), lr=settings["learning_rate"])
    for _ in range(settings["local_steps"]):
        chosen = torch.randint(len(rows[0]), (settings["batch_size"],))
        inputs, labels, groups = (column[chosen] for column in rows)
        if settings["method"] == "wfds":
            loss = wfds_loss(model, inputs, labels, groups, settings)
        else:
            loss = functional.binary_cross_entropy_with_logits(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def wfds_loss(model, inputs, labels, groups, settings):
    men, women = groups.sum(), (1 - groups).sum()
    signed = groups / men - (1 - groups) / women if men and women else torch.zeros_like(groups)
    step = settings["pgd_step_size"] * (torch.arange(inputs.shape[1]) < settings["numbers"])
    low, high = inputs - settings["pgd_radius"], inputs + settings["pgd_radius"]
    for _ in range(settings["pgd_steps"]):
        inputs.requires_grad_()
        (slope,) = torch.autograd.grad((model(inputs).sigmoid() @ signed).abs(), inputs)
        inputs = (inputs.detach() + step * slope.sign()).clamp(low, high)
    representation = model.encoder(inputs)
    logits = model.head(representation)
    points = logits if settings["smoothing_layer"] == "logit" else representation
    return (
        functional.binary_cross_entropy_with_logits(logits[:, 0], labels)
        + settings["fairness_weight"] * (logits[:, 0].sigmoid() @ signed).abs()
        + settings["smoothing"] * mmd(points, torch.randn_like(points))
    )


def mmd(points, reference):
    """Without the reference's own term, which has no gradient."""

    def kernel(one, other):
        return torch.exp(torch.cdist(one, other).square() / (-2 * one.shape[1])).mean()

    return kernel(points, points) - 2 * kernel(points, reference)
