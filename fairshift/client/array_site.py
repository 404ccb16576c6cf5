"""A site of someone else's Flower app: arrays that are already encoded, and their own model."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.client.host import Host
from fairshift.client.network_worker import NetworkWorker
from fairshift.client.site_states import States
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.encoding.rows import EncodedRows
from fairshift.errors import InputError
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import Classifier, representation_width
from fairshift.plan import resolve
from fairshift.sites.splits import Part


@dataclass(frozen=True)
class ArraySite:
    """All of them are training rows."""

    site: str
    inputs: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    def __post_init__(self) -> None:
        if (
            self.inputs.ndim != 2
            or not self.labels.shape == self.groups.shape == self.inputs.shape[:1]
        ):
            raise InputError("Give inputs as (row, column), and one label and one group a row.")
        if not np.isin(self.labels, (0, 1)).all() or (self.groups < 0).any():
            raise InputError("Labels must be 0 or 1, and groups must count from 0.")

    def answer(self, sent: ToNode, network: nn.Module, states: States) -> FromNode:
        plan = resolve(sent.settings)
        encoding = Encoding.standard(self.inputs.shape[1])
        shape = Architecture.of(plan.settings, [encoding])
        model = Classifier(network.get_submodule("encoder"), network.get_submodule("head"), shape)
        if not sent.requests:
            counts = self._rows(int(self.groups.max()) + 1).counts[0, 0, Part.TRAIN]
            own = shape.numbers, representation_width(model), model.buffer_names(), counts
            return FromNode(sites=[self.site], own_model=own)
        request = sent.requests[0].narrowed([self.site])
        holdings = Host.of_rows(plan, self._rows(request.groups), model)
        (estimate,) = NetworkWorker(holdings, plan, request.groups).answer([request], states)
        return FromNode(sites=[self.site], estimates={0: estimate})

    def _rows(self, groups: int) -> EncodedRows:
        cells = 2 * self.groups.astype(int) + self.labels.astype(int)
        order = np.argsort(cells, kind="stable")
        features = TableFeatures.of_numbers(self.inputs[order].astype(float))
        counts = np.zeros((1, 1, len(Part), groups, 2), int)
        counts[0, 0, Part.TRAIN] = np.bincount(cells, minlength=2 * groups).reshape(-1, 2)
        return EncodedRows.of(features, cells[order], [self.site], counts)
