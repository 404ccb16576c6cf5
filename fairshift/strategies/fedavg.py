"""FedAvg (McMahan et al., 2017), whose steps every other federated method overrides."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fairshift.methods import Method
from fairshift.packing import Arrays, Shapes
from fairshift.settings import Settings, earliness
from fairshift.strategies.optimizers import OPTIMIZERS

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.client.site_update import SiteUpdate
    from fairshift.models.classifier import Classifier
    from fairshift.queries.query import Query
    from fairshift.strategies.federation import Federation, Feedback


class FedAvg(Method):
    """Federated averaging, and the base class of federated methods.

    Sites minimise cross-entropy, and the server averages their models by training rows. A method
    holds settings only. What changes during a run is in `state`, a checkpointed dict of arrays.
    """

    family = "federated"
    needs: ClassVar[Set[str]] = frozenset()
    """What the server's steps read of `feedback` besides validation tallies. It is inherited."""
    reads_training_tallies: ClassVar[bool] = False
    reads_histograms: ClassVar[bool] = False
    """With `reads_training_tallies`, an older way to declare `needs`."""
    fewest_masked_sites: ClassVar[int] = 0
    """The fewest sites under secure aggregation, if its sums would reveal too much of fewer."""

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        pixels = given.get("image") and not cls.has_backbone(given)
        return {"batch_size": 32, "learning_rate": 0.05} if pixels else {}

    @classmethod
    def takes_own_step(cls) -> bool:
        return cls.advance is not FedAvg.advance

    def keeps_likelihood(self) -> bool:
        """Whether this class's own steps leave cross-entropy as the only objective."""
        return True

    def gives_probabilities(self, settings: Settings) -> bool:
        unweighted = self.keeps_calibration or settings.class_weight == "none"
        return unweighted and _seeks_likelihood(self)

    def needs_of_settings(self) -> Set[str]:
        """What it `needs` besides, because of how it is set."""
        return frozenset()

    @classmethod
    def works_at_sites(cls) -> bool:
        """Whether it keeps a state at each site, or asks for sums of its own."""
        return cls.start_site is not FedAvg.start_site or cls.finish_site is not FedAvg.finish_site

    @classmethod
    def draws_at_sites(cls) -> bool:
        return cls.draw_at_site is not FedAvg.draw_at_site

    def loss_weights(self, federation: Federation) -> np.ndarray:
        """What a row of each (group, label) weighs in cross-entropy."""
        return np.ones((1, 2)) if self.keeps_calibration else federation.class_weights

    # At each site

    def start_site(self, weights: Arrays) -> Arrays:
        """A site's state before its first round. It stays at the site, and is `batch.state`."""
        return {}

    def draw_at_site(self, random: np.random.Generator, settings: Settings, told: Arrays) -> Arrays:
        """Random arrays that join a site's instructions. `random` is of the site and the round."""
        return {}

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        """The local loss: one value for each site in the batch."""
        return self.objective(model(batch.inputs), batch)

    def objective(self, logits: Tensor, batch: Batch) -> Tensor:
        """The loss, for a method that needs no more of the model than its logits."""
        return batch.cross_entropy(logits)

    def finish_site(self, update: SiteUpdate) -> tuple[Arrays, Arrays]:
        """After a site's local steps: its next state, and its terms of the method's own sums."""
        return update.state, {}

    # At the server

    def sum_shapes(self, weights: Arrays) -> Shapes:
        """The shape of each array that `finish_site` adds to the sums."""
        return {}

    def receive_sums(self, state: Arrays, federation: Federation, sums: Arrays) -> Arrays:
        """The next state, given their totals over the sites heard. It comes before `advance`."""
        return state

    def start(self, federation: Federation) -> Arrays:
        """The server's state before the first round."""
        return {}

    def ask_sites(
        self, state: Arrays, federation: Federation, ask: Callable[[Query], Arrays]
    ) -> Arrays:
        """The state for the first round. `ask` gives a query's total over the training rows."""
        return state

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        """Arrays that go out with the model, and come up in `batch.instructions`."""
        return {}

    def update(self, state: Arrays, federation: Federation, feedback: Feedback) -> Arrays:
        """The next state, given the tallies that came back with a round's models."""
        return state

    def shares(self, state: Arrays, federation: Federation) -> np.ndarray:
        """Each site's weight in the mean, on any scale. If overridden, changes are kept apart."""
        return federation.counts.sum(axis=(1, 2))

    def advance(
        self, state: Arrays, federation: Federation, weights: Arrays, change: Arrays
    ) -> tuple[Arrays, Arrays]:
        """The next state and weights, given the mean `change` that the sites made to `weights`."""
        return OPTIMIZERS[federation.settings.server_optimizer](
            state, federation.settings, weights, change
        )

    def merit(self, federation: Federation, feedback: Feedback) -> float | None:
        """A round's score for model selection. The highest is kept; with None, the last."""
        settings, tally = federation.settings, feedback.validation
        if settings.selection == "validation":
            return federation.accuracy(tally)
        # Log loss would undo a fairness term, and a sample's tallies are of several models.
        if settings.selection == "last" or settings.fraction < 1 or not _seeks_likelihood(self):
            return None
        loss = (tally.losses * self.loss_weights(federation)).sum()
        return -float(loss) - earliness(feedback.round, settings.rounds)

    def thresholds(self, federation: Federation, feedback: Feedback) -> np.ndarray | None:
        """A decision threshold for each group, or None for the run's one threshold."""
        return None


def _seeks_likelihood(method: FedAvg) -> bool:
    """Each class that changes what is learned must vouch for itself."""
    steps = {"loss", "objective", "instruct", "shares", "thresholds"}
    changing = [own for own in map(vars, type(method).__mro__) if steps & own.keys()]
    return all("keeps_likelihood" in own and own["keeps_likelihood"](method) for own in changing)
