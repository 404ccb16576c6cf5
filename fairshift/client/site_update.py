"""What a method knows at one site, when its local steps are done."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays


@dataclass(frozen=True)
class SiteUpdate:
    """One site's round, as `FedAvg.finish_site` gets it. Arrays have no dimension of sites."""

    weights: Arrays
    """The global model's weights at the start of the round, without its buffers."""
    change: Arrays
    """What the local steps added to them."""
    state: Arrays
    """The site's own state, from its last round or from `start_site`."""
    instructions: Arrays
    """From the method's `instruct`."""
    rows: float
    """The number of the site's training rows, each counted at its `weight`."""
    steps: int
    rate: float
    """The learning rate of this round's steps."""
    measure: Callable[[], Tally] = field(repr=False)

    @cached_property
    def tally(self) -> Tally:
        """The global model's tally on the site's training rows, as (group, label)."""
        return self.measure()
