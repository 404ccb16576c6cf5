"""Training the additive model of a private run, from one clipped gradient of all rows a round."""

import numpy as np

from fairshift.aggregation.accountant import epsilon_of
from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.metrics.noisy import without_negatives
from fairshift.models.architecture import Architecture
from fairshift.models.effects import Effects
from fairshift.models.trained import NoisyProfile, Trained
from fairshift.packing import Record
from fairshift.plan import Plan
from fairshift.queries.bounded import SUMS, ScoreCounts
from fairshift.queries.query import Query, Request, Stage
from fairshift.runs.journal import Line
from fairshift.runs.setup import Setup
from fairshift.server.descent import Descent, Preconditioner
from fairshift.server.noisy_inputs import affordable_bins, histograms_query, read_histograms
from fairshift.sites.splits import Part

COUNTS, INPUTS, RULE = 0.02, 0.08, 0.2
"""Shares of the cost that epsilon allows. Training gets what they leave."""

GROUP_HEAD = 0.2
"""The share of training's cost that goes to estimating the group, where a rule needs that."""


class AdditiveProgress(Record):
    round: int = 0
    descents: list[Descent] = []


class AdditiveTrainer:
    def __init__(self, aggregator: Aggregator, plan: Plan, setup: Setup) -> None:
        assert isinstance(aggregator, GaussianSum)
        self._aggregator, self._plan, self._setup = aggregator, plan, setup
        self.progress = AdditiveProgress()
        # With a confidence the rule's rows do not train, so their cost is their own.
        training = 1 - COUNTS - INPUTS - RULE * bool(plan.rule and not plan.rule.confidence)
        for_group = training * GROUP_HEAD * plan.estimates_group
        self._training = training
        self._shares = {"label": training - for_group, "group": for_group}

    def begin(self, stored: object) -> int:
        self._learn_encoding()
        self._learners = [
            Preconditioner("label", self._inputs, self._counts.sum(0), self._noise_std("label"))
        ]
        if self._plan.estimates_group:
            self._learners.append(
                Preconditioner("group", self._inputs, self._counts.sum(1), self._noise_std("group"))
            )
        self.progress = AdditiveProgress.model_validate(stored or {})
        self.progress.descents = self.progress.descents or [one.start for one in self._learners]
        return self.progress.round

    def requests(self) -> list[Request]:
        step, rounds = str(self.progress.round + 1), self._plan.settings.rounds
        return [
            self._request(one.query(own.weights), "training", step, self._shares[one.of] / rounds)
            for one, own in zip(self._learners, self.progress.descents, strict=True)
        ]

    def absorb(self, estimates: list[Estimate]) -> Line:
        progress, aggregator = self.progress, self._aggregator
        progress.round += 1
        progress.descents = [
            own.stepped(one.change(own.weights, estimate.value[SUMS]), progress.round)
            for one, own, estimate in zip(self._learners, progress.descents, estimates, strict=True)
        ]
        return {
            "loss": None,
            "epsilon": epsilon_of(aggregator.accountant.cost, self._plan.settings.delta),
            "sites": len(aggregator.members or estimates[0].sites),
        }

    def models(self) -> list[Trained]:
        plan, inputs = self._plan, self._inputs
        learnt = zip(self._learners, self.progress.descents, strict=True)
        effects = {str(one.of): one.effects(own.mean) for one, own in learnt}
        if plan.settings.class_weight == "balanced" and not plan.method.keeps_calibration:
            effects["label"][0] -= np.diff(np.log(self._counts.sum(0)))
        label = effects["label"][:, 0]
        profile = NoisyProfile(
            encoding=inputs.encoding,
            effects=effects,
            counts=self._counts,
            logit_mean=label[0] + inputs.means @ label,
            logit_std=max(inputs.variance_of(label), 1e-4) ** 0.5,
            outside_range=inputs.outside_range,
        )
        shape = Architecture.for_run(plan, self._setup.shared_encoding.using(inputs.encoding))
        weights = Effects(inputs.encoding).as_weights(effects["label"], effects.get("group"), shape)
        return [Trained(weights=weights, chosen=plan.settings.rounds, profile=profile)]

    def _learn_encoding(self) -> None:
        """From the training rows by (group, label), and a histogram of each input on a grid."""
        shared, aggregator = self._setup.shared_encoding, self._aggregator
        (grid,), groups = shared.encodings, len(shared.groups)

        def counting(groups: int) -> Request:
            query = ScoreCounts(cells=(groups, 2), edges=np.zeros((groups, 0)))
            request = self._request(query, "counts", "cells", COUNTS / 2)
            request.weights = {"label": np.zeros((len(Effects(grid)), 1))}
            return request

        by_label, by_cell = aggregator.sum([counting(1), counting(groups)])
        asked = self._request(histograms_query(grid), "inputs", "spread", INPUTS)
        (histograms,) = aggregator.sum([asked])
        # Both tell each label's rows, and are weighed by their precision.
        cells = by_cell.value[SUMS][..., 0]
        labels = (groups * by_label.value[SUMS].ravel() + cells.sum(0)) / (groups + 1)
        labels = labels.clip(max(by_label.noise_std, 1))
        self._counts = np.column_stack(list(map(without_negatives, cells.T, labels))).clip(0.5)
        noise = aggregator.noise_std(self._training, len(asked.sites))
        bins = affordable_bins(self._plan.settings.bins, labels.sum(), noise, len(grid.names))
        self._inputs = read_histograms(
            grid, histograms.value[SUMS], histograms.noise_std, labels.sum(), bins
        )
        aggregator.connection.share(shared.using(self._inputs.encoding))

    def _noise_std(self, of: str) -> float:
        return self._aggregator.noise_std(self._shares[of], len(self._setup.training_sites))

    def _request(self, query: Query, stage: Stage, step: str, share: float) -> Request:
        sites = self._setup.training_sites
        return Request(
            queries=[query], sites=sites, parts=[Part.TRAIN], stage=stage, step=step, share=share
        )
