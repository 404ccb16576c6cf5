"""Training the additive model of a private run, from one clipped gradient of all rows a round."""

import numpy as np
from scipy import special

from fairshift.aggregation.accountant import epsilon_of
from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.methods import Method
from fairshift.metrics.noisy import without_negatives
from fairshift.models.architecture import Architecture
from fairshift.models.effects import Effects
from fairshift.models.trained import NoisyProfile, Trained
from fairshift.packing import Arrays, Record
from fairshift.plan import Plan
from fairshift.queries.bounded import SUMS, ScoreCounts
from fairshift.queries.query import Query, Request, Stage
from fairshift.runs.journal import Line
from fairshift.runs.setup import Setup
from fairshift.server.descent import Descent, Preconditioner
from fairshift.server.noisy_inputs import affordable_bins, histograms_query, read_histograms
from fairshift.server.noisy_prices import NoisyPricing, Prices
from fairshift.sites.splits import Part
from fairshift.strategies.constrained import Constrained

COUNTS, INPUTS, RULE = 0.02, 0.08, 0.2
"""Shares of the cost that epsilon allows. Training gets what they leave."""

PRICES, CHECK = 0.15, 0.05
"""In place of a rule's share: for `constrained` to steer by, and to count its last decisions."""
CAPACITY, NEAR_THRESHOLD = 0.025, np.array([-1, -0.3, 0, 0.3, 1])
"""With a share to select, this much of `CHECK` counts the scores between these logits."""

GROUP_HEAD = 0.2
"""The share of training's cost that goes to estimating the group, where a rule needs that."""


class AdditiveProgress(Record):
    round: int = 0
    descents: list[Descent] = []
    prices: Prices | None = None


class AdditiveTrainer:
    def __init__(self, aggregator: Aggregator, plan: Plan, setup: Setup) -> None:
        assert isinstance(aggregator, GaussianSum)
        self._aggregator, self._plan, self._setup = aggregator, plan, setup
        self.progress = AdditiveProgress()
        # With a confidence the rule's rows do not train, so their cost is their own.
        training = 1 - COUNTS - INPUTS - RULE * bool(plan.rule and not plan.rule.confidence)
        if isinstance(plan.method, Constrained):
            training -= PRICES + CHECK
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
        self._pricing = self._pricing_for(self._plan.method)
        if self._pricing and not self.progress.prices:
            threshold = special.logit(self._plan.settings.threshold) + self._balancing
            self.progress.prices = self._pricing.start(threshold)
        return self.progress.round

    def requests(self) -> list[Request]:
        step, rounds = str(self.progress.round + 1), self._plan.settings.rounds
        requests = [
            self._request(one.query(own.weights), "training", step, self._shares[one.of] / rounds)
            for one, own in zip(self._learners, self.progress.descents, strict=True)
        ]
        if self._pricing and (prices := self.progress.prices):
            gradient = self._learners[0].query(self.progress.descents[0].weights)
            requests[0].queries = [self._pricing.priced(gradient, prices)]
            requests.append(
                self._request(self._pricing.query(prices), "prices", step, PRICES / rounds)
            )
            requests[-1].weights = {"label": gradient.effects}
        return requests

    def absorb(self, estimates: list[Estimate]) -> Line:
        progress, aggregator = self.progress, self._aggregator
        progress.round += 1
        if self._pricing and progress.prices:
            *estimates, decided = estimates
            progress.prices = self._pricing.stepped(
                progress.prices, decided.value[SUMS], progress.round
            )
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
        effects["label"][0] -= self._balancing
        label = effects["label"][:, 0]
        profile = NoisyProfile(
            encoding=inputs.encoding,
            effects=effects,
            counts=self._counts,
            logit_mean=label[0] + inputs.means @ label,
            logit_std=max(inputs.variance_of(label), 1e-4) ** 0.5,
            outside_range=inputs.outside_range,
            inputs=inputs.profiles,
        )
        shape = Architecture.for_run(plan, self._setup.shared_encoding.using(inputs.encoding))
        weights = Effects(inputs.encoding).as_weights(effects["label"], effects.get("group"), shape)
        model = Trained(weights=weights, chosen=plan.settings.rounds, profile=profile)
        if (prices := self.progress.prices) and (select := plan.method.share_to_select()):
            model.threshold = self._filling(select, prices.mean - self._balancing, effects)
        return [model]

    def _filling(self, select: float, near: float, effects: Arrays) -> float:
        """The threshold of the model that is returned, from a closer look around a logit."""
        edges = near + NEAR_THRESHOLD
        query = ScoreCounts(cells=(1, 1), edges=edges[None])
        request = self._request(query, "prices", "capacity", CAPACITY)
        request.weights = effects
        counts = self._aggregator.sum([request])[0].value[SUMS].ravel().clip(0.5)
        return float(
            special.expit(np.interp(1 - select, counts.cumsum()[:-1] / counts.sum(), edges))
        )

    @property
    def _balancing(self) -> float:
        """What balanced classes take from the logit. That is done after training."""
        plan = self._plan
        is_balanced = plan.settings.class_weight == "balanced" and not plan.method.keeps_calibration
        return float(np.diff(np.log(self._counts.sum(0)))[0]) if is_balanced else 0

    def _pricing_for(self, method: Method) -> NoisyPricing | None:
        if not isinstance(method, Constrained):
            return None
        budget, min_group = (
            method.limit().turned(self._setup.adverse),
            self._plan.settings.min_group,
        )
        noise_std = self._aggregator.noise_std(PRICES, len(self._setup.training_sites))
        return NoisyPricing(method, budget, self._counts, min_group, noise_std)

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
