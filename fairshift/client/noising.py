"""A site's side of differential privacy. It trusts nothing that the server says of a query."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairshift.aggregation.accountant import cost_of
from fairshift.aggregation.gaussian import ONLY_NOISY
from fairshift.aggregation.ledger import OUT_OF_STEP, Ledger, PrivateRun
from fairshift.aggregation.noise import with_noise
from fairshift.encoding.inputs import Encoding
from fairshift.errors import Refusal
from fairshift.packing import Arrays
from fairshift.queries.bounded import SUMS
from fairshift.queries.query import Request
from fairshift.settings import Settings
from fairshift.sites.outline import Outline

LEAST_COST = 1e-12


@dataclass(frozen=True)
class Noiser:
    settings: Settings
    members: int = 1
    """How many sites' answers are masked together."""
    ledger: Ledger | None = None
    basis: str = ""

    def release(self, request: Request, exact: Callable[[], Arrays]) -> Arrays:
        """One site's answer with noise, once it is booked. `exact` computes it from the rows."""
        settings, charge = self.settings, request.charge
        if settings.honest_sites > self.members:
            raise Refusal(
                f"honest_sites is {settings.honest_sites}, and the total is of "
                f"{self.members} sites."
            )
        sensitivity = request.queries[0].l2_sensitivity if len(request.queries) == 1 else None
        if not charge or sensitivity is None or (sensitivity and charge.cost < LEAST_COST):
            raise Refusal(ONLY_NOISY)
        assert settings.epsilon
        shape, allowed = request.shapes[0][SUMS], cost_of(settings.epsilon, settings.delta)
        run = PrivateRun(charge.run, self.basis, allowed, settings.honest_sites)
        if not sensitivity:
            if self.ledger:
                self.ledger.check(run)
            return {SUMS: np.zeros(shape)}

        def noisy() -> np.ndarray:
            std = sensitivity / math.sqrt(charge.cost * settings.honest_sites)
            return with_noise(exact()[SUMS][0], std)

        if not self.ledger:
            return {SUMS: noisy()}
        answer = self.ledger.answer(run, charge.position, charge.cost, request.parts, noisy)
        if answer.shape != shape:
            raise Refusal(OUT_OF_STEP)
        return {SUMS: answer}


def require_schemas_columns(encoding: Encoding, outline: Outline) -> None:
    """Another encoding could fail, or not, by what the rows hold."""
    numbers = [(one.name, one.stand_ins) for one in encoding.numeric]
    categories = [(one.name, one.categories, len(one.shares)) for one in encoding.categorical]
    if (
        encoding.backbone
        or numbers != [(name, []) for name in outline.numbers]
        or categories != [(name, own, len(own) + 1) for name, own in outline.categories.items()]
    ):
        raise Refusal("The encoding is not of the schema's columns.")
