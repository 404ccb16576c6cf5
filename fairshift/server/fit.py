"""The server's side of training one model: orders out, replies in."""

import math

import numpy as np

from fairshift import seeds
from fairshift.errors import RunError
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays, Record
from fairshift.protocol.questions import Order, Replies
from fairshift.protocol.screening import describe_absences, screen
from fairshift.runs.results import Trained
from fairshift.sites.splits import Part
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation, Feedback

BOTH_PARTS = [Part.TRAIN, Part.VALIDATION]


class Progress(Record):
    """All that a checkpoint needs of a fit."""

    round: int = 0
    weights: Arrays
    state: Arrays
    latest: Tally
    """Each site's last tally, as (site, part, group, label)."""
    best: Trained | None = None
    best_merit: float | None = None


class Fit:
    def __init__(
        self,
        method: FedAvg,
        federation: Federation,
        weights: Arrays,
        thresholds: np.ndarray,
        fold: int = 0,
    ) -> None:
        self.method, self.federation = method, federation
        self.thresholds, self.fold = thresholds, fold
        self._positions = {site: at for at, site in enumerate(federation.sites)}
        self._rows = dict(
            zip(federation.sites, federation.counts.sum((1, 2)).tolist(), strict=True)
        )
        latest = Tally.empty((len(federation.sites), 2, len(federation.groups)), histogram=False)
        self.progress = Progress(weights=weights, state=method.start(federation), latest=latest)

    def training_order(self) -> Order:
        round_number = self.progress.round + 1
        told = self.method.instruct(self.progress.state, self.federation, round_number)
        order = self._order(self._sample(round_number), self.method.reads_training_tallies)
        order.round = round_number
        order.instructions = {"class_weights": self.federation.class_weights} | told
        return order

    def closing_order(self) -> Order:
        """Asks every site to tally the last model."""
        order = self._order(self.federation.sites, training_rows=True)
        order.histograms = self.method.reads_histograms
        return order

    def screen(
        self, order: Order, pieces: list[Replies], failures: dict[str, str]
    ) -> tuple[Replies, dict[str, str]]:
        """Stops the run if too few sites gave a sound reply."""
        replies, left_out = screen(order, pieces, self._rows, failures)
        asked = len(order.sites)
        needed = min(self.federation.settings.min_sites or asked // 2 + 1, asked)
        if not replies or len(replies.sites) < needed:
            diverged = any("NaN" in reason for reason in left_out.values())
            raise RunError(
                f"After round {self.progress.round}, {asked - len(left_out)} of {asked} sites gave "
                f"a usable reply, and min_sites is {needed}. Left out: "
                f"{describe_absences(left_out)}. "
                + ("Try a lower learning_rate." if diverged else "Go on with --resume.")
            )
        return replies, left_out

    def absorb(self, replies: Replies) -> Feedback:
        """Ends a round. The replies' tallies are of the model that went out with it."""
        progress, feedback = self.progress, self._feedback(replies)
        # The first tallies are of an untrained model, which says nothing and is never returned.
        if progress.round:
            self._consider(feedback)
            progress.state = self.method.update(progress.state, self.federation, feedback)
        shares = self.method.shares(progress.state, self.federation)[feedback.replied]
        progress.weights = average(replies.weights, shares if shares.any() else replies.rows)
        progress.round += 1
        return feedback

    def close(self, replies: Replies) -> Trained:
        feedback = self._feedback(replies)
        self._consider(feedback)
        last = Trained(weights=self.progress.weights, chosen=self.progress.round)
        chosen = self.progress.best or last
        chosen.thresholds = self.method.thresholds(self.federation, feedback)
        return chosen

    def _order(self, sites: list[str], training_rows: bool) -> Order:
        return Order(
            fold=self.fold,
            sites=sites,
            weights=self.progress.weights,
            thresholds=self.thresholds,
            parts=BOTH_PARTS if training_rows else [Part.VALIDATION],
        )

    def _sample(self, round_number: int) -> list[str]:
        sites, settings = self.federation.sites, self.federation.settings
        wanted = max(round(settings.fraction * len(sites)), settings.min_sites or 1)
        if wanted >= len(sites):
            return sites
        random = seeds.stream(settings.seed, "sites", round_number)
        return [sites[at] for at in np.sort(random.choice(len(sites), wanted, replace=False))]

    def _feedback(self, replies: Replies) -> Feedback:
        replied = np.array([self._positions[site] for site in replies.sites])
        tally, latest = (
            replies.tally.first_groups(len(self.federation.groups)),
            self.progress.latest,
        )
        latest.sums[replied, -tally.sums.shape[1] :] = tally.sums
        total = (latest if tally.histogram is None else tally).total()
        return Feedback(total[0], total[1], replied, latest[replied, 0])

    def _consider(self, feedback: Feedback) -> None:
        progress, merit = self.progress, self.method.merit(self.federation, feedback)
        if merit is None or math.isnan(merit):
            return
        if progress.best_merit is None or merit >= progress.best_merit:
            progress.best = Trained(weights=progress.weights, chosen=progress.round)
            progress.best_merit = float(merit)


def average(stacked: Arrays, shares: np.ndarray) -> Arrays:
    """In float64 and in the order given, so that the same replies give the same bytes."""
    shares = shares / shares.sum()
    averaged = {}
    for name, values in stacked.items():
        mean = np.einsum("s,s...->...", shares, values)
        averaged[name] = np.asarray(
            mean if values.dtype.kind == "f" else mean.round(), values.dtype
        )
    return averaged
