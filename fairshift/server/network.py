"""Training a network. All the folds of a run advance together, in one message a round."""

from collections.abc import Iterable

import numpy as np

from fairshift import limits
from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import Estimate
from fairshift.errors import InputError
from fairshift.metrics.compute import Values, headline
from fairshift.metrics.tally import Tally
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build, representation_width
from fairshift.models.trained import Trained
from fairshift.plan import Plan
from fairshift.queries.query import Request
from fairshift.runs.journal import Line
from fairshift.runs.setup import Setup
from fairshift.server.compiling import chooses_to_compile, heed_obstacles
from fairshift.server.fit import Fit, Progress
from fairshift.sites.splits import Part, fit_count
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation, Feedback


class NetworkTrainer:
    def __init__(self, aggregator: Aggregator, plan: Plan, setup: Setup) -> None:
        self._aggregator, self._plan, self._setup = aggregator, plan, setup
        self.fits = _start_fits(plan, setup, deployed=not aggregator.one_source)
        self._closing: list[Estimate] = []
        masked, fewest = len(aggregator.members), self.fits[0].method.fewest_masked_sites
        if 0 < masked < fewest:
            raise InputError(
                f"With --secure, {plan.settings.method} needs {fewest} sites, and there are "
                f"{masked}: among fewer, its totals would show each site's means. "
                "Choose another --method."
            )
        apart = sum(len(one.sites) for one in self.requests() if "update" in one.by_site)
        limits.enforce(
            apart * sum(value.size for value in self.fits[0].progress.weights.values()),
            limits.REPLY_VALUES,
            "weights returned in a round",
            "Lower `fraction`, or use a smaller model.",
        )

    def begin(self, stored: object) -> int:
        for fit, own in zip(self.fits, stored if isinstance(stored, list) else [], strict=False):
            fit.progress = Progress.model_validate(own)
        for fit in self.fits:
            if not fit.progress.round:
                fit.open(lambda request: self._aggregator.sum([request])[0])
        if self._setup.compiled is None:
            deployed = not self._aggregator.one_source
            self._setup.compiled = chooses_to_compile(self._plan, self._setup, deployed=deployed)
        return self.fits[0].progress.round

    @property
    def progress(self) -> list[Progress]:
        return [fit.progress for fit in self.fits]

    def requests(self) -> list[Request]:
        return [fit.training_request(compiled=bool(self._setup.compiled)) for fit in self.fits]

    def absorb(self, estimates: list[Estimate]) -> Line:
        feedback = list(map(Fit.absorb, self.fits, estimates))
        updates = [estimate.values[-1] for estimate in estimates]
        heed_obstacles(self._setup, updates)
        loss = np.mean([update["loss"].sum() / update["rows"].sum() for update in updates])
        line = {"loss": float(loss), "validation": self._validation(feedback)}
        if self.fits[0].progress.round == self._plan.settings.rounds:
            # `validation` is of the model that went out, and no later line will judge this one.
            line["last_validation"] = self._validation(map(Fit.feedback, self.fits, self._close()))
        self._pass_on_warnings()
        return line

    def models(self) -> list[Trained]:
        models = list(map(Fit.close, self.fits, self._closing or self._close()))
        self._pass_on_warnings()
        return models

    def _close(self) -> list[Estimate]:
        self._closing = self._aggregator.sum([fit.closing_request() for fit in self.fits])
        return self._closing

    def _validation(self, feedback: Iterable[Feedback]) -> Values:
        tested = list(feedback)[: fit_count(self._plan.settings, final_fit=False)]
        return headline(Tally.sum(one.validation for one in tested))

    def _pass_on_warnings(self) -> None:
        told = self._setup.reading.warnings
        told += sorted({warning for fit in self.fits for warning in fit.warnings}.difference(told))


def _start_fits(plan: Plan, setup: Setup, *, deployed: bool) -> list[Fit]:
    settings, shared = plan.settings, setup.shared_encoding
    assert isinstance(plan.method, FedAvg)
    model = build(Architecture.for_run(plan, shared), settings.seed)
    width, fits = representation_width(model), []
    for fold, encoding in enumerate(shared.encodings):
        counts = setup.masses[:, fold, Part.TRAIN, : len(shared.groups)]
        training = np.flatnonzero(counts.any(axis=(1, 2)))
        sites = [setup.sites[at] for at in training]
        if (settings.min_sites or 1) > len(sites):
            raise InputError(
                f"min_sites is {settings.min_sites}, and {len(sites)} sites can train."
            )
        federation = Federation(
            settings, sites, shared.groups, counts[training], encoding, width, adverse=setup.adverse
        )
        model.prepare(encoding, federation.cells * plan.method.loss_weights(federation))
        fit = Fit(plan.method, federation, model.weights(), model.buffer_names(), deployed=deployed)
        fit.fold, fit.groups, fit.run = fold, len(shared.all_groups), setup.run
        fits.append(fit)
    return fits
