"""The translator that is told the shift: it reads an image again, at another source's angle."""

from dataclasses import replace

import numpy as np

from fairshift.central.translators.task import Task, Translator
from fairshift.encoding.inputs import TableFeatures
from fairshift.models.layers import Inputs


class Rotation(Translator):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        sources = task.sources
        assert sources.images is not None
        self.images = sources.images.select(sources.rows)
        self.angles = np.zeros(len(sources.names))
        self.angles[sources.domains] = self.images.angles

    def forward(self, positions: np.ndarray, step: float | None = None) -> Inputs:
        sources, every = self.task.sources, np.arange(len(positions))
        targets = self.task.targets_at(positions, step)
        turned = replace(self.images.select(positions), angles=self.angles[targets])
        if backbone := sources.encoding.backbone:
            values = backbone.encode(turned, every, sources.settings.backbone)
            return self.inputs(*TableFeatures.of_numbers(values).take(every))
        return self.inputs(*turned.take(every))
