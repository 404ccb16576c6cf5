"""An encoder g and a head h, whose output is one logit a row."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fairshift import seeds
from fairshift.encoding.inputs import Encoding
from fairshift.encoding.rows import Features
from fairshift.errors import InputError
from fairshift.methods import import_object
from fairshift.models import shrunk, vision
from fairshift.models.additive import Additive, AdditiveEncoder
from fairshift.models.architecture import Architecture
from fairshift.models.group_head import ShrunkGroupHead, group_head
from fairshift.models.layers import Inputs, Linear, TableLayer
from fairshift.packing import Arrays

SCORED_VALUES = 1 << 19
"""How many input and hidden values are scored at a time."""


class Classifier(nn.Module):
    """The model that a method trains: `model(inputs)` is `logits(represent(inputs))`.

    This class wraps any torch encoder, which sees one site's rows, with categories as 0 and 1.
    """

    stackable = False
    """Whether, in a loss, each weight has a first dimension of sites."""

    def __init__(self, encoder: nn.Module, head: nn.Module, shape: Architecture) -> None:
        super().__init__()
        self.encoder, self.head, self.architecture = encoder, head, shape
        self.group_head: nn.Module | None = None

    def prepare(self, encoding: Encoding, cells: np.ndarray) -> None:
        """Sets it up for a fold, from the encoding and the training rows by (group, label)."""

    def forward(self, inputs: Inputs) -> Tensor:
        return self.logits(self.represent(inputs))

    def represent(self, inputs: Inputs) -> Tensor:
        """Applies the encoder g, which gives the representation z."""
        return self.encoder_at(inputs.codes)(inputs.values)

    def logits(self, representation: Tensor) -> Tensor:
        """Applies the head h, which gives one logit for each row."""
        logits: Tensor = self.head(representation)
        return logits.squeeze(-1)

    def encoder_at(self, codes: Tensor | None) -> Callable[[Tensor], Tensor]:
        """The encoder as a function of the numbers or pixels alone, with categories fixed."""

        def encode(values: Tensor) -> Tensor:
            shape = self.architecture.input_shape
            values = Inputs(values, codes).dense(self.architecture.slots).values
            encoded: Tensor = self.encoder(values.reshape(-1, *shape))
            return encoded.reshape(*values.shape[: -len(shape)], -1)

        return encode

    @contextmanager
    def frozen_statistics(self) -> Iterator[None]:
        """A context for perturbed or synthetic rows, whose statistics batch norms ignore."""
        training = self.training
        self.eval()
        try:
            yield
        finally:
            self.train(training)

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array on the model's device: floats in its precision, integers as indices."""
        like = next(self.parameters())
        dtype = like.dtype if array.dtype.kind == "f" else torch.int64
        return torch.as_tensor(array, dtype=dtype, device=like.device)

    def inputs(self, features: Features, rows: np.ndarray) -> Inputs:
        values, codes = features.take(rows)
        return Inputs(self.tensor(values), None if codes is None else self.tensor(codes))

    def scores(self, features: Features, rows: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows))
        return self._fill(scores, lambda inputs: self(inputs).double().sigmoid(), features, rows)

    def memberships(self, features: Features, rows: np.ndarray) -> np.ndarray | None:
        """Each group's probability, as (row, group), if the model has a second network for it."""
        if (head := self.group_head) is None:
            return None
        chances = np.empty((len(rows), self.architecture.estimated_groups))
        return self._fill(chances, lambda inputs: head(inputs).double().softmax(-1), features, rows)

    def group_losses(self, inputs: Inputs, groups: Tensor) -> Tensor:
        """Each row's cross-entropy under that second network."""
        assert self.group_head is not None
        return -self.group_head(inputs).log_softmax(-1).gather(-1, groups[..., None]).squeeze(-1)

    @torch.no_grad()
    def _fill(
        self, out: np.ndarray, of: Callable[[Inputs], Tensor], features: Features, rows: np.ndarray
    ) -> np.ndarray:
        shape = self.architecture
        width = max(shape.hidden) if self.stackable else int(np.prod(shape.input_shape))
        size = max(1, SCORED_VALUES // (width + shape.numbers))
        with self.frozen_statistics():
            for start in range(0, len(rows), size):
                some = slice(start, start + size)
                out[some] = of(self.inputs(features, rows[some])).cpu().numpy()
        return out

    def weights(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def assign(self, weights: Arrays) -> None:
        for name, current in self.state_dict().items():
            if weights[name].shape != current.shape:
                raise RuntimeError(f"'{name}' has another shape")
            current.copy_(torch.tensor(weights[name]))

    def buffer_names(self) -> list[str]:
        """The names of the weights that are not learned, such as a batch norm's statistics."""
        return [name for name, _ in self.named_buffers(remove_duplicate=False)]


class TableClassifier(Classifier):
    """It runs a stack of sites as readily as one."""

    stackable = True

    @contextmanager
    def frozen_statistics(self) -> Iterator[None]:
        """It has none, and switching every layer's mode costs a twentieth of a step."""
        yield


class ShrunkClassifier(TableClassifier):
    encoder: shrunk.Encoder

    def __init__(self, shape: Architecture) -> None:
        hidden = [] if shape.kind == "logistic" else shape.hidden
        encoder = shrunk.Encoder(shape, hidden, 1, shape.knots)
        super().__init__(encoder, shrunk.Head(shape, hidden, 1), shape)

    def prepare(self, encoding: Encoding, cells: np.ndarray) -> None:
        self.encoder.prepare(encoding, cells.sum(), np.diff(np.log(cells.sum(0) + 0.5)))
        if isinstance(self.group_head, ShrunkGroupHead):
            self.group_head.encoder.prepare(encoding, cells.sum(), np.log(cells.sum(1) + 0.5))

    def encoder_at(self, codes: Tensor | None) -> Callable[[Tensor], Tensor]:
        return self.encoder.at(codes)


class PlainClassifier(TableClassifier):
    """A logistic model or an MLP, with no prior."""

    def __init__(self, shape: Architecture) -> None:
        widths = [1] if shape.kind == "logistic" else shape.hidden
        first = TableLayer(shape.numbers, shape.slots, widths[0])
        later = [one for pair in pairwise(widths) for one in (nn.ReLU(inplace=True), Linear(*pair))]
        head = [] if shape.kind == "logistic" else [nn.ReLU(), Linear(widths[-1], 1)]
        super().__init__(nn.Sequential(first, *later), nn.Sequential(*head), shape)
        self._layers = first, later

    def encoder_at(self, codes: Tensor | None) -> Callable[[Tensor], Tensor]:
        first, later = self._layers
        layers = [first.at(codes), *later]

        def encode(values: Tensor) -> Tensor:
            for layer in layers:
                values = layer(values)
            return values

        return encode


def build(shape: Architecture, seed: int = 0, device: str = "cpu") -> Classifier:
    """The same seed gives the same first weights, on any device and in either precision."""
    with seeded(seeds.derive(seed, "weights")):
        if shape.kind == "additive":
            model = Classifier(AdditiveEncoder(shape, 1, shape.knots), nn.Identity(), shape)
            if shape.estimated_groups:
                model.group_head = Additive(shape, shape.estimated_groups, knots=0)
            return model.to(choose_device(device), getattr(torch, shape.precision))
        if shape.encoder:
            model = _around_users_encoder(shape, shape.encoder)
        elif shape.image_size:
            encoder = vision.ENCODERS[shape.kind](shape.hidden[0])
            model = Classifier(encoder, _head(shape.hidden), shape)
        else:
            model = ShrunkClassifier(shape) if shape.shrunk else PlainClassifier(shape)
        if shape.estimated_groups:
            model.group_head = group_head(shape)
    return model.to(choose_device(device), getattr(torch, shape.precision))


@torch.no_grad()
def representation_width(model: Classifier) -> int:
    with model.frozen_statistics():
        rows = model.tensor(np.zeros((2, *model.architecture.input_shape)))
        return model.represent(Inputs(rows)).shape[-1]


def choose_device(setting: str) -> torch.device:
    available = setting != "cpu" and torch.cuda.is_available()
    if setting == "cuda" and not available:
        raise InputError("device=cuda, but torch finds no CUDA device. Use device=auto.")
    if available and not torch.are_deterministic_algorithms_enabled():
        # Otherwise CUDA adds in whatever order its threads finish, and a seed gives other bytes.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda" if available else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch for a block, and leaves the caller's own random state as it was."""
    with torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())):
        torch.manual_seed(seed)
        yield


def _head(widths: list[int]) -> nn.Module:
    hidden = [layer for pair in pairwise(widths) for layer in (Linear(*pair), nn.ReLU())]
    return nn.Sequential(*hidden, Linear(widths[-1], 1))


def _around_users_encoder(shape: Architecture, path: str) -> Classifier:
    factory, inputs = import_object(path), shape.input_shape[0]
    try:
        model = Classifier(factory(inputs), _head([1]), shape)
        model.head = _head([representation_width(model)])
    except (TypeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The encoder {path} does not fit ({error}). It is called with the number of input "
            f"columns or channels, here {inputs}, and must return a torch module for such rows."
        ) from None
    return model
