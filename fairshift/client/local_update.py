"""The answer to a `LocalUpdate`, for a stack of sites."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, cast

import numpy as np

from fairshift import seeds
from fairshift.client.batch import MixesSites
from fairshift.client.compiling import Compiler
from fairshift.client.draws import TrainingRows
from fairshift.client.site_states import States
from fairshift.client.site_update import SiteUpdate
from fairshift.client.training import Learner
from fairshift.encoding.rows import EncodedRows
from fairshift.errors import InputError
from fairshift.metrics.tally import Tally
from fairshift.models.classifier import Classifier, seeded
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.queries.query import FEDERATION, Request
from fairshift.queries.stack import stacked
from fairshift.queries.training import CHANGE, OBSTACLES, OWN_SUM, LocalUpdate, update_in
from fairshift.sites.splits import Part

if TYPE_CHECKING:
    from fairshift.strategies.fedavg import FedAvg


@dataclass(frozen=True)
class LocalTraining:
    plan: Plan
    rows: EncodedRows
    groups: int
    """How many the training sites have."""
    compiler: Compiler = field(default_factory=Compiler)
    _mixes_sites: Event = field(default_factory=Event)

    @property
    def _method(self) -> "FedAvg":
        return cast("FedAvg", self.plan.method)

    def updates(self, requests: list[Request], model: Classifier, states: States) -> list[Arrays]:
        """For each request, its sites' arrays."""
        if not self._mixes_sites.is_set():
            try:
                return self._together(requests, model, states)
            except MixesSites:
                # A mean over the sites and a sum look alike, so no factor would mend both.
                self._mixes_sites.set()
                logging.getLogger("fairshift").warning(
                    f"The loss of {self.plan.settings.method} is not one value for each site, so "
                    "the sites train one at a time, which is slower. End it with "
                    "batch.mean(per_row)."
                )
        updates = []
        for one in requests:
            alone = [self._together([one.narrowed([site])], model, states)[0] for site in one.sites]
            updates.append(
                {name: np.concatenate([own[name] for own in alone]) for name in alone[0]}
            )
        return updates

    def _together(self, requests: list[Request], model: Classifier, states: States) -> list[Arrays]:
        each = [(one, site) for one in requests for site in one.sites]
        before = []
        if self._method.works_at_sites():
            before = [self._state(one, site, model, states) for one, site in each]
        rows, losses, changes = self._train(requests, model, stacked(before) if before else {})

        obstacles = [float(self.compiler.obstacle == obstacle) for obstacle in OBSTACLES]
        terms = {"rows": rows, "loss": rows * losses, "obstacles": np.outer(rows > 0, obstacles)}
        scale = rows.astype(self.plan.settings.precision)
        with np.errstate(over="ignore", invalid="ignore"):  # Such a site is left out.
            terms |= {CHANGE + name: (change.T * scale).T for name, change in changes.items()}
            sums = []
            for at, state in enumerate(before):
                change = {name: changes[name][at].astype(float) for name in changes}
                sums.append(self._finish(*each[at], model, change, state, states))
        terms |= stacked(sums) if sums else {}

        ends = np.cumsum([len(one.sites) for one in requests])
        return [
            {name: array[end - len(one.sites) : end] for name, array in terms.items()}
            for one, end in zip(requests, ends, strict=True)
        ]

    def _train(
        self, requests: list[Request], model: Classifier, state: Arrays
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """Each site's training rows, mean loss, and change to the weights."""
        settings, update = self.plan.settings, _update(requests[0])
        sizes = [len(one.sites) for one in requests]
        sites = [site for one in requests for site in one.sites]
        folds = np.repeat([one.fold for one in requests], sizes)
        place = folds, [self.rows.sites[site] for site in sites], Part.TRAIN
        counts = self.rows.masses[place][:, : self.groups]
        rows = TrainingRows(sites, self.rows.starts[place], counts, self.rows.line)
        compiler = self.compiler if update.compiled and model.stackable else None
        # Compiled code is made for one of the two shapes, and a stack may hold one fold or more.
        each = len(sizes) > 1 or (compiler and settings.folds)
        told = _repeated([_update(one).instructions for one in requests], sizes if each else [1])
        if self._method.draws_at_sites():
            told |= stacked([self._draws(one, site) for one in requests for site in one.sites])
        before = _repeated([one.weights for one in requests], sizes)
        start = {
            name: model.tensor(before[name] if model.stackable else before[name][0].copy())
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        if model.stackable:
            shared = slice(None) if each or compiler else slice(1)
            start |= {name: model.tensor(before[name][shared]) for name in model.buffer_names()}
        else:
            model.assign(requests[0].weights)  # For the buffers, and the weights that are frozen.
        # A user's encoder may draw for itself, as dropout does.
        own_draws = seeds.derive(settings.seed, "model", update.round, sites[0])
        with nullcontext() if model.stackable else seeded(own_draws):
            trained, losses = Learner(model, self._method.loss).train_locally(
                start, self.rows.features, rows, told, settings, update.round, compiler, state
            )
        after = {name: value.cpu().numpy() for name, value in trained.items()}
        if not model.stackable:
            # Through the model, which also holds buffers and weights that are tied or frozen.
            model.load_state_dict(trained, strict=False)
            after = model.weights()
        with np.errstate(over="ignore", invalid="ignore"):
            changes = {name: after[name] - before[name] for name in before}
        return counts.sum(axis=(1, 2)), losses, changes

    def _draws(self, request: Request, site: str) -> Arrays:
        settings, update = self.plan.settings, _update(request)
        random = seeds.stream(settings.seed, "method", update.round, site)
        return self._method.draw_at_site(random, settings, update.instructions)

    def _state(self, request: Request, site: str, model: Classifier, states: States) -> Arrays:
        update = _update(request)
        if last := _last_round(update, site):
            return states.load(update.run, request.fold, site, last)
        return self._method.start_site(_learned(request.weights, model))

    def _finish(
        self,
        request: Request,
        site: str,
        model: Classifier,
        change: Arrays,
        state: Arrays,
        states: States,
    ) -> Arrays:
        """Runs the method's last step at one site. Keeps its state, and returns its sums."""
        update, settings = _update(request), self.plan.settings

        def tally() -> Tally:
            rows, _ = self.rows.select(request.fold, [site], [Part.TRAIN])
            model.assign(request.weights)
            scores, weights = model.scores(self.rows.features, rows), self.rows.weights_of(rows)
            decided = scores, scores >= settings.threshold, self.rows.cells[rows]
            return Tally.of(*decided, (self.groups,), histogram=False, weights=weights)

        counts = self.rows.masses[request.fold, self.rows.sites[site], Part.TRAIN]
        after, sums = self._method.finish_site(
            SiteUpdate(
                weights=_learned(request.weights, model),
                change=_learned(change, model),
                state=state,
                instructions=update.instructions,
                rows=float(counts.sum()),
                steps=settings.local_steps,
                rate=settings.local_rate(update.round),
                measure=tally,
            )
        )
        if {name: np.shape(sums[name]) for name in sums} != update.sum_shapes:
            raise InputError(
                f"The sums from finish_site of {settings.method} are not as its sum_shapes says."
            )
        if update.state_rounds:
            by_round = {_last_round(update, site): state, update.round: after}
            states.save(update.run, request.fold, site, by_round)
        return {OWN_SUM + name: np.asarray(sums[name], float) for name in sums}


def _update(request: Request) -> LocalUpdate:
    update = update_in(request)
    assert update
    return update


def _last_round(update: LocalUpdate, site: str) -> int:
    """Under secure aggregation, every site is in every round."""
    return update.state_rounds.get(site, update.state_rounds.get(FEDERATION, 0))


def _learned(weights: Arrays, model: Classifier) -> Arrays:
    buffers = model.buffer_names()
    return {name: value for name, value in weights.items() if name not in buffers}


def _repeated(items: list[Arrays], times: list[int]) -> Arrays:
    return {name: np.repeat([item[name] for item in items], times, axis=0) for name in items[0]}
