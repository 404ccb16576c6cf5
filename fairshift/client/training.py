"""Local training: the one loop that steps a single client or a stack of thousands."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairshift import seeds
from fairshift.client.batch import Batch
from fairshift.encoding.rows import Features
from fairshift.models.classifier import Classifier
from fairshift.packing import Arrays
from fairshift.settings import Settings

Loss = Callable[[Classifier, Batch], Tensor]


@dataclass(frozen=True)
class Clients:
    """Where each client's training rows lie. They are contiguous, and sorted by cell."""

    names: list[str]
    starts: np.ndarray
    counts: np.ndarray
    """(client, group, label)."""


def train_locally(
    model: Classifier,
    loss: Loss,
    features: Features,
    clients: Clients,
    instructions: Arrays,
    settings: Settings,
    round_number: int,
) -> np.ndarray:
    """Steps the model in place by SGD. Returns each client's mean loss."""
    rows, cells, importance = draw_batches(clients, settings, round_number)
    drawn = zip(rows, *map(model.tensor, (cells, cells % 2 * 1.0, importance)), strict=True)
    told = {name: model.tensor(value) for name, value in instructions.items()}
    counts = model.tensor(clients.counts.astype(float))
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    rate = learning_rate(settings, round_number)
    losses = []
    model.train()
    for step, (chosen, step_cells, labels, weights) in enumerate(drawn):
        inputs = model.inputs(features, chosen)
        value = loss(
            model, Batch(inputs, step_cells, labels, weights, counts, told, step, settings)
        )
        slopes = torch.autograd.grad(value.sum(), parameters, materialize_grads=True)
        with torch.no_grad():
            for parameter, slope in zip(parameters, slopes, strict=True):
                if settings.weight_decay:
                    parameter.mul_(1 - rate * settings.weight_decay)
                parameter.sub_(slope, alpha=rate)
        losses.append(value.detach())
    return torch.stack(losses).double().mean(0).cpu().numpy()


def learning_rate(settings: Settings, round_number: int) -> float:
    """Cosine decay over the rounds, which count from 1."""
    progress = (round_number - 1) / settings.rounds
    return settings.learning_rate * (1 + math.cos(math.pi * progress)) / 2


def draw_batches(
    clients: Clients, settings: Settings, round_number: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, their cells and their importance, each as (step, client, row), with replacement."""
    shape = settings.local_steps, len(clients.names), settings.batch_size
    keys = [seeds.derive(settings.seed, "batches", round_number, name) for name in clients.names]
    draws = seeds.uniform(keys, shape[0] * shape[2]).reshape(shape[1], shape[0], -1).swapaxes(0, 1)
    counts = clients.counts.reshape(shape[1], -1)
    sizes, ends = counts.sum(1, keepdims=True), counts.cumsum(1)
    if settings.batches == "uniform":
        places = (draws * sizes).astype(np.int64, order="C")
        cells = sum((places >= end[:, None] for end in ends.T[:-1]), np.zeros(shape, np.int64))
        return clients.starts[:, None] + places, cells, np.ones(shape)

    present = np.count_nonzero(counts, axis=1, keepdims=True)
    turns = np.arange(shape[0] * shape[2]).reshape(shape[0], 1, -1) % present
    client = np.arange(shape[1])[:, None]
    cells = np.argsort(counts == 0, axis=1, kind="stable")[client, turns]
    places = ends[client, cells] - 1 - (draws * counts[client, cells]).astype(np.int64)
    return clients.starts[:, None] + places, cells, counts[client, cells] * present / sizes
