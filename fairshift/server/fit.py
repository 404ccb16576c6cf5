"""The server's side of training one network: requests out, totals in."""

import math
from collections.abc import Callable

import numpy as np

from fairshift import seeds
from fairshift.aggregation.estimate import Estimate, is_finite
from fairshift.errors import InputError, RunError
from fairshift.metrics.tally import BINS, EDGES, Tally
from fairshift.models.rule import Rule
from fairshift.models.trained import Trained
from fairshift.packing import Arrays, Record
from fairshift.queries.query import Query, Request
from fairshift.queries.tallies import TallyQuery, tally_of
from fairshift.queries.training import CHANGE, OWN_SUM, LocalUpdate, under
from fairshift.server.rounds import require_enough
from fairshift.sites.splits import SEEN_PARTS, Part
from fairshift.strategies import optimizers
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation, Feedback
from fairshift.strategies.needs import Needs


class Progress(Record):
    """All that a checkpoint needs of a fit."""

    round: int = 0
    weights: Arrays
    state: Arrays
    optimizer: Arrays = {}
    latest: Tally | None = None
    """Each site's last tally, as (site, part, group, label), if they are kept apart."""
    best: Trained | None = None
    best_merit: float | None = None
    last_heard: np.ndarray | None = None
    """Each site's last round that counted, if the method keeps a state there."""


class Fit:
    """The rounds of one fold's network. Its `buffers` are weights that are only averaged."""

    def __init__(
        self,
        method: FedAvg,
        federation: Federation,
        weights: Arrays,
        buffers: list[str],
        *,
        deployed: bool,
    ) -> None:
        self.method, self.federation, self.needs = method, federation, Needs.of(method)
        self.buffers, self.fold, self.run = buffers, 0, ""
        self.groups = len(federation.groups)
        """Those that sites tally. A held-out site may have more than the federation."""
        self.progress = Progress(weights=weights, state=method.start(federation))
        if method.works_at_sites():
            self.progress.last_heard = np.zeros(len(federation.sites), int)
        self.warnings = federation.warnings
        self._positions = {site: at for at, site in enumerate(federation.sites)}
        self._rows = federation.counts.sum((1, 2))
        # An absent site counts with its last tally, which must then be known by itself.
        apart = self.needs.site_tallies or deployed or federation.settings.fraction < 1
        self._by_site = ["tallies"] * apart + ["update"] * self.needs.site_changes

    def open(self, total: Callable[[Request], Estimate]) -> None:
        """Lets the method ask its own queries of every site, before the first round."""
        federation = self.federation

        def ask(query: Query) -> Arrays:
            request = Request(queries=[query], sites=federation.sites, parts=[Part.TRAIN])
            request.fold, request.groups = self.fold, self.groups
            estimate = total(request)
            require_enough(estimate, federation.settings, 0)
            return estimate.value

        self.progress.state = self.method.ask_sites(self.progress.state, federation, ask)

    def training_request(self, *, compiled: bool = False) -> Request:
        progress, round_number = self.progress, self.progress.round + 1
        sampled = self._sample(round_number)
        request = self._request(sampled, training_rows=self.needs.training_tallies)

        def by_name(values: np.ndarray) -> dict[str, int]:
            return dict(zip(request.sites, values[sampled].tolist(), strict=True))

        told = self.method.instruct(progress.state, self.federation, round_number)
        learned = {name: own for name, own in progress.weights.items() if name not in self.buffers}
        update = LocalUpdate(
            round=round_number,
            instructions={"class_weights": self.federation.class_weights} | told,
            compiled=compiled,
            rows=by_name(self._rows),
            sum_shapes=self.method.sum_shapes(learned),
            run=self.run,
            state_rounds={} if progress.last_heard is None else by_name(progress.last_heard),
        )
        request.queries.append(update)
        return request

    def closing_request(self) -> Request:
        """Asks every site to tally the last model."""
        everyone = np.arange(len(self._rows))
        return self._request(everyone, training_rows=True, histograms=self.needs.histograms)

    def absorb(self, estimate: Estimate) -> Feedback:
        """Ends a round. The tallies are of the model that went out with it."""
        progress, feedback, update = self.progress, self.feedback(estimate), estimate.values[-1]
        # The first tallies are of an untrained model, which says nothing and is never returned.
        if progress.round:
            self._consider(feedback)
            progress.state = self.method.update(progress.state, self.federation, feedback)
        if sums := under(OWN_SUM, update):
            if self.needs.site_changes:
                sums = {name: by_site.sum(0) for name, by_site in sums.items()}
            progress.state = self.method.receive_sums(progress.state, self.federation, sums)
        self._advance(self._mean_change(update, feedback.replied))
        progress.round += 1
        if progress.last_heard is not None:
            progress.last_heard[feedback.replied] = progress.round
        return feedback

    def close(self, estimate: Estimate) -> Trained:
        feedback = self.feedback(estimate)
        self._consider(feedback)
        last = Trained(
            weights=self.progress.weights, chosen=self.progress.round, threshold=feedback.threshold
        )
        chosen = self.progress.best or last
        chosen.thresholds = self.method.thresholds(self.federation, feedback)
        return chosen

    def _request(
        self, sites: np.ndarray, *, training_rows: bool, histograms: bool = False
    ) -> Request:
        rule = Rule(threshold=self.federation.settings.threshold)
        histograms = histograms or bool(self.method.share_to_select())
        return Request(
            queries=[TallyQuery(rule=rule, histograms=histograms)],
            sites=[self.federation.sites[at] for at in sites],
            parts=SEEN_PARTS if training_rows else [Part.VALIDATION],
            fold=self.fold,
            groups=self.groups,
            weights=self.progress.weights,
            by_site=self._by_site,
        )

    def _sample(self, round_number: int) -> np.ndarray:
        sites, settings = len(self._rows), self.federation.settings
        wanted = min(sites, max(round(settings.fraction * sites), settings.min_sites or 1))
        random = seeds.stream(settings.seed, "sites", round_number)
        return np.sort(random.choice(sites, wanted, replace=False))

    def feedback(self, estimate: Estimate) -> Feedback:
        groups, progress = len(self.federation.groups), self.progress
        require_enough(estimate, self.federation.settings, progress.round)
        replied = np.array([self._positions[site] for site in estimate.sites])
        tally, threshold = tally_of(estimate.values[0]).first_groups(groups), None
        if select := self.method.share_to_select():
            tally, threshold = _at_capacity(tally, select)
        total = tally
        parts, known = tally.sums.shape[-4], {}
        if "tallies" in self._by_site:
            latest = progress.latest or Tally.empty((len(self._rows), 2, groups), histogram=False)
            latest.sums[replied, -parts:], progress.latest = tally.sums, latest
            total = (latest if tally.histogram is None else tally).total()
            known = {"site_tallies": latest[replied, 0]} if self.needs.site_tallies else {}
        known["training_tallies"] = total[0]

        def read(need: str) -> Tally:
            if parts == 1 or need not in known:
                fault = f"{type(self.method).__name__} reads {need.replace('_', ' ')} undeclared"
                remedy = f'Give the class `needs = {{"{need}"}}`.'
                if self.needs.strict:
                    raise InputError(f"{fault}. {remedy}")
                self.warnings.add(f"{fault}, and gets zeros. {remedy}")
            return known[need]

        return Feedback(total[-1], replied, read, progress.round, threshold)

    def _mean_change(self, update: Arrays, replied: np.ndarray) -> Arrays:
        changes = under(CHANGE, update)
        if not self.needs.site_changes:
            return {name: total / update["rows"] for name, total in changes.items()}
        rows = self._rows[replied]
        shares = self.method.shares(self.progress.state, self.federation)[replied]
        shares = shares if shares.any() else rows
        factors = shares / shares.sum() / rows
        return {name: np.einsum("s,s...->...", factors, own) for name, own in changes.items()}

    def _advance(self, change: Arrays) -> None:
        progress, before = self.progress, self.progress.weights
        averaged = {
            name: before[name] + change.pop(name) for name in self.buffers if name in change
        }
        learned = {name: before[name].astype(float) for name in change}
        if (settings := self.federation.settings).shrunk:
            # The prior's share of the local steps. At a site, single precision would lose it.
            pull = settings.local_steps * settings.local_rate(progress.round + 1) / self._rows.sum()
            change = {name: change[name] - pull * learned[name] for name in change}
        state, learned = self.method.advance(
            progress.state | progress.optimizer, self.federation, learned, change
        )
        progress.optimizer = {key: state[key] for key in state if key.startswith(optimizers.OWN)}
        progress.state = {key: state[key] for key in state if key not in progress.optimizer}
        if settings.server_optimizer != "average" and not progress.optimizer:
            raise InputError("This method takes its own server step. Use server_optimizer=average.")
        after, progress.weights = learned | averaged, {}
        for name, old in before.items():
            new = np.asarray(after.get(name, np.nan))
            if new.shape != old.shape or not is_finite(new.ravel()):
                raise RunError(f"The server's step gave no finite '{name}' of shape {old.shape}.")
            progress.weights[name] = np.asarray(
                new if old.dtype.kind == "f" else new.round(), old.dtype
            )

    def _consider(self, feedback: Feedback) -> None:
        progress, merit = self.progress, self.method.merit(self.federation, feedback)
        if merit is None or math.isnan(merit):
            return
        if progress.best_merit is None or merit >= progress.best_merit:
            progress.best = Trained(
                weights=progress.weights, chosen=progress.round, threshold=feedback.threshold
            )
            progress.best_merit = float(merit)


def _at_capacity(tally: Tally, select: float) -> tuple[Tally, float]:
    """The tally as the threshold that selects this share would decide, and that threshold."""
    assert tally.histogram is not None
    at_or_above = tally.histogram[..., ::-1].cumsum(-1)[..., ::-1]
    everyone = at_or_above.reshape(-1, BINS).sum(0)
    first = 1 + int(abs(everyone[1:] - select * everyone[0]).argmin())
    decided = Tally(sums=tally.sums.copy())
    decided.selected[...] = at_or_above[..., first]
    return decided, float(EDGES[first - 1])
