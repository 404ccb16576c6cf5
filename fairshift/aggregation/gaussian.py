"""Differential privacy around any sum. The sites add the noise, and each answer is paid for."""

import math
from collections.abc import Callable, Mapping
from typing import NoReturn

from fairshift.aggregation.accountant import Accountant, cost_of
from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import Estimate, SitesAbsent, describe_absences
from fairshift.errors import InputError, Refusal, RunError
from fairshift.methods import how_to_go_on
from fairshift.packing import Record
from fairshift.queries.bounded import Ready
from fairshift.queries.query import Charge, Request, Stage
from fairshift.sites.splits import Part

ONLY_NOISY = "In a run with epsilon, it answers only with noise."


class Spending(Record):
    """All that a checkpoint needs. A resumed run goes the same way again, on the same answers."""

    accountant: Accountant
    kept: dict[str, list[Estimate]] = {}
    """By "stage/step", the answers outside the rounds."""
    answers: dict[str, int] = {}
    """How many each site has given."""


class GaussianSum(Aggregator):
    def __init__(self, inner: Aggregator) -> None:
        super().__init__(inner.connection)
        settings, self._inner = inner.connection.settings, inner
        assert settings.epsilon
        allowed = cost_of(settings.epsilon, settings.delta)
        self.spending = Spending(accountant=Accountant(allowed=allowed))

    @property
    def members(self) -> dict[str, str]:
        return self._inner.members

    @property
    def accountant(self) -> Accountant:
        return self.spending.accountant

    def roll_call(self) -> list[str]:
        return self._inner.roll_call()

    def column_statistics(self, fits: int) -> NoReturn:
        raise Refusal(ONLY_NOISY)

    def begin(self, run: str, sites: list[str], save: Callable[[], None]) -> None:
        """Makes sure that no site spends on a run that another would refuse.

        `run` is its name in the ledgers, and `save` writes the checkpoint.
        """
        self._run, self._save = run, save
        free = Charge(run=run, cost=0, position=0)
        try:
            (ready,) = self._inner.sum([Request(queries=[Ready()], sites=sites, charge=free)])
        except SitesAbsent as error:  # Resuming mends no refusal. The type is release 0.2's.
            raise RunError(_not_ready(error.absent)) from None
        if ready.left_out:
            raise InputError(_not_ready(ready.left_out))
        # The name must outlive a kill, or the ledgers would take the rest for another run.
        save()

    def sum(self, requests: list[Request]) -> list[Estimate]:
        """The requests are those of one step, which is paid for once however often it is asked."""
        stage, step = requests[0].stage, f"{requests[0].stage}/{requests[0].step}"
        if step in self.spending.kept:
            return self.spending.kept[step]
        estimates = self._inner.sum(list(map(self._charged, requests)))
        for request, estimate in zip(requests, estimates, strict=True):
            if estimate.left_out:
                raise RunError(
                    "A run with epsilon needs every site, and stops without "
                    f"{describe_absences(estimate.left_out)}. Once all are ready, "
                    f"{how_to_go_on(self.connection.settings)}."
                )
            sites = 1 if request.by_site else len(request.sites)
            sensitivity = request.queries[0].l2_sensitivity or 0
            estimate.noise_std = sensitivity * self.noise_std(request.share, sites)
        if stage != "training":  # A round's checkpoint holds what came of its answers.
            self.spending.kept[step] = estimates
            self._save()
        return estimates

    def noise_std(self, share: float, sites: int) -> float:
        """In the total over so many sites of a query with a sensitivity of 1, at this share."""
        cost = share * self.accountant.allowed * self.connection.settings.honest_sites
        return math.sqrt((len(self.members) or sites) / cost)

    def share_left(self, part: Part, *, but: Stage) -> float:
        """The share that the other stages have not spent on this part."""
        spent = sum(costs[part] for stage, costs in self.accountant.spent.items() if stage != but)
        return 1 - spent / self.accountant.allowed

    def _charged(self, request: Request) -> Request:
        cost, answers = request.share * self.accountant.allowed, self.spending.answers
        self.accountant.spend(request.stage, cost, request.parts)
        # Sites that are asked together have always been, so they have given equally many answers.
        position = answers.get(request.sites[0], 0)
        answers |= dict.fromkeys(request.sites, position + 1)
        charge = Charge(run=self._run, cost=cost, position=position)
        return request.model_copy(update={"charge": charge})


def _not_ready(absent: Mapping[str, str]) -> str:
    return f"A run with epsilon needs every site. Not ready: {describe_absences(absent)}."
