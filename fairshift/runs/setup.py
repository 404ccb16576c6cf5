"""What the server knows of the sites before it trains."""

import numpy as np
from pydantic import AliasChoices, Field

from fairshift import limits
from fairshift.encoding.shared import Reading, SharedEncoding
from fairshift.encoding.weights import TICKS
from fairshift.packing import Record
from fairshift.sites.splits import Part


class Setup(Record):
    shared_encoding: SharedEncoding = Field(
        validation_alias=AliasChoices("shared_encoding", "agreement")  # As formats 1 and 2 name it.
    )
    reading: Reading
    sites: list[str]
    held_out: list[str]
    fingerprints: list[int]
    counts: np.ndarray
    """Rows by (site, fit, part, group, label)."""
    ticks: np.ndarray | None = None
    """The same on the line of weights, if rows have any."""
    adverse: bool = False
    """Whether the positive label is the unfavourable one."""
    compiled: bool | None = None
    """Whether the local step is, once the rounds have begun."""
    run: str = ""
    """The run's name at the sites, for their ledgers and a method's states."""
    members: int = 0
    """With epsilon and masks, how many sites add their noise to a total."""

    @property
    def fits(self) -> int:
        return len(self.shared_encoding.encodings)

    @property
    def training_sites(self) -> list[str]:
        held_out = set(self.held_out)
        return [site for site in self.sites if site not in held_out]

    @property
    def lists_sites(self) -> bool:
        """Whether the sites are few enough for figures of their own."""
        return limits.can_list(len(self.sites), len(self.shared_encoding.all_groups))

    @property
    def masses(self) -> np.ndarray:
        """As `counts`, with each row at its weight."""
        return self.counts if self.ticks is None else self.ticks / TICKS

    def sites_with(self, part: Part) -> list[str]:
        """Those that can have rows in this part."""
        return self.held_out if self.held_out and part == Part.TEST else self.training_sites
