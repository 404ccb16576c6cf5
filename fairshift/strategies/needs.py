"""What a method has declared that it reads, and so what the sites are asked for."""

from collections.abc import Set
from typing import NamedTuple, Self

from fairshift.errors import InputError, suggest
from fairshift.strategies.fedavg import FedAvg

KNOWN = "training_tallies", "site_tallies", "histograms"


class Needs(NamedTuple):
    training_tallies: bool
    site_tallies: bool
    histograms: bool
    site_changes: bool
    strict: bool
    """False for a user's class without `needs`. Such a class is warned, where others fail."""

    @classmethod
    def of(cls, method: FedAvg) -> Self:
        kind = type(method)
        declared = [vars(base).get("needs") for base in kind.__mro__]
        names = {
            name for needs in declared if isinstance(needs, Set | list | tuple) for name in needs
        }
        names.update(method.needs_of_settings())
        for name in names.difference(KNOWN):
            raise InputError(f"{kind.__name__} cannot need '{name}'. {suggest(name, KNOWN)}")
        strict = declared[0] is not None or kind.__module__.startswith("fairshift.")
        return cls(
            training_tallies=bool(names - {"histograms"}) or method.reads_training_tallies,
            site_tallies="site_tallies" in names or not strict,
            histograms="histograms" in names or method.reads_histograms,
            site_changes=kind.shares is not FedAvg.shares,
            strict=strict,
        )
