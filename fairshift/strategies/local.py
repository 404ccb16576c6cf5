"""The baseline of no federation: each site trains on its own rows alone."""

from collections.abc import Sequence

from fairshift import limits
from fairshift.errors import InputError
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg


class Local(FedAvg):
    """A baseline with no federation: each site trains alone, with the shared encoding.

    The run's folder predicts and exports with the largest site's model.
    """

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        refusals = {
            "--secure, since nothing is added up": settings.secure,
            "--hold-out, since a held-out site has no model of its own": settings.hold_out,
            "fraction or min_sites, since a round has one site": (
                settings.fraction < 1 or settings.min_sites
            ),
        }
        for reason, refused in refusals.items():
            if refused:
                raise InputError(f"local trains each site alone, and takes no {reason}.")
        limits.enforce(len(sites), limits.SITE_FOLDERS, "sites that train alone", "Merge some.")
        return []
