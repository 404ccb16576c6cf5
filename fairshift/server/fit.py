"""The server's side of training one model: questions out, totals in."""

import math

import numpy as np

from fairshift import seeds
from fairshift.errors import InputError, RunError
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays, Record
from fairshift.protocol.answers import DIVERGED, Answer, is_finite
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import describe_absences
from fairshift.runs.results import Trained
from fairshift.sites.splits import Part
from fairshift.strategies import optimizers
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation, Feedback
from fairshift.strategies.needs import Needs

BOTH_PARTS = [Part.TRAIN, Part.VALIDATION]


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


class Fit:
    """`buffers` are weights that are only averaged. Real sites `come_and_go`."""

    def __init__(
        self,
        method: FedAvg,
        federation: Federation,
        weights: Arrays,
        thresholds: np.ndarray,
        fold: int = 0,
        *,
        buffers: list[str],
        come_and_go: bool,
    ) -> None:
        self.method, self.federation, self.needs = method, federation, Needs.of(method)
        self.thresholds, self.fold, self.buffers = thresholds, fold, buffers
        self.progress = Progress(weights=weights, state=method.start(federation))
        self.warnings: set[str] = set()
        self._positions = {site: at for at, site in enumerate(federation.sites)}
        self._rows = federation.counts.sum((1, 2))
        # An absent site counts with its last tally, which must then be known by itself.
        apart = self.needs.site_tallies or come_and_go or federation.settings.fraction < 1
        self._by_site = ["tally"] * apart + ["change"] * self.needs.site_changes

    def training_question(self, *, compiled: bool = False) -> Question:
        round_number = self.progress.round + 1
        told = self.method.instruct(self.progress.state, self.federation, round_number)
        question = self._question(self._sample(round_number), self.needs.training_tallies)
        question.round, question.compiled = round_number, compiled
        question.instructions = {"class_weights": self.federation.class_weights} | told
        return question

    def closing_question(self) -> Question:
        """Asks every site to tally the last model."""
        question = self._question(np.arange(len(self._rows)), training_rows=True)
        question.histograms = self.needs.histograms
        return question

    def absorb(self, answer: Answer) -> Feedback:
        """Ends a round. The answer's tallies are of the model that went out with it."""
        progress, feedback = self.progress, self.feedback(answer)
        # The first tallies are of an untrained model, which says nothing and is never returned.
        if progress.round:
            self._consider(feedback)
            progress.state = self.method.update(progress.state, self.federation, feedback)
        self._advance(self._mean_change(answer, feedback.replied))
        progress.round += 1
        return feedback

    def close(self, answer: Answer) -> Trained:
        feedback = self.feedback(answer)
        self._consider(feedback)
        last = Trained(weights=self.progress.weights, chosen=self.progress.round)
        chosen = self.progress.best or last
        chosen.thresholds = self.method.thresholds(self.federation, feedback)
        return chosen

    def _question(self, sites: np.ndarray, training_rows: bool) -> Question:
        names = [self.federation.sites[at] for at in sites]
        return Question(
            fold=self.fold,
            sites=dict(zip(names, self._rows[sites].tolist(), strict=True)),
            weights=self.progress.weights,
            thresholds=self.thresholds,
            parts=BOTH_PARTS if training_rows else [Part.VALIDATION],
            by_site=self._by_site,
        )

    def _sample(self, round_number: int) -> np.ndarray:
        sites, settings = len(self._rows), self.federation.settings
        wanted = min(sites, max(round(settings.fraction * sites), settings.min_sites or 1))
        random = seeds.stream(settings.seed, "sites", round_number)
        return np.sort(random.choice(sites, wanted, replace=False))

    def require_enough(self, answer: Answer) -> None:
        asked = len(answer.sites) + len(answer.left_out)
        needed = min(self.federation.settings.min_sites or asked // 2 + 1, asked)
        if len(answer.sites) < needed:
            diverged = DIVERGED in answer.left_out.values()
            raise RunError(
                f"After round {self.progress.round}, {len(answer.sites)} of {asked} sites gave "
                f"a usable reply, and min_sites is {needed}. Left out: "
                f"{describe_absences(answer.left_out)}. "
                + ("Try a lower learning_rate." if diverged else "Go on with --resume.")
            )

    def feedback(self, answer: Answer) -> Feedback:
        self.require_enough(answer)
        groups, progress = len(self.federation.groups), self.progress
        replied = np.array([self._positions[site] for site in answer.sites])
        total = tally = answer.tally.first_groups(groups)
        parts, known = tally.sums.shape[-4], {}
        if "tally" in self._by_site:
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

        return Feedback(total[-1], replied, read, progress.round)

    def _mean_change(self, answer: Answer, replied: np.ndarray) -> Arrays:
        terms = {name: f"change/{name}" for name in self.progress.weights}
        if not self.needs.site_changes:
            return {name: answer.total[term] / answer.total["rows"] for name, term in terms.items()}
        rows = self._rows[replied]
        shares = self.method.shares(self.progress.state, self.federation)[replied]
        shares = shares if shares.any() else rows
        factors = shares / shares.sum() / rows
        return {
            name: np.einsum("s,s...->...", factors, answer.by_site[term])
            for name, term in terms.items()
        }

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
            progress.best = Trained(weights=progress.weights, chosen=progress.round)
            progress.best_merit = float(merit)
