"""What results say of their own making. `evaluate` passes these on as they are."""

from typing import Literal

from pydantic import BaseModel

from fairshift.notices import Message

Kind = Literal["run", "audit", "adapt", "repair"]
ANY_OTHER_VALUE = "any other value"
"""Stands for the negative label where no row has one."""


class Data(BaseModel):
    """How the data was understood."""

    positive: list[str]
    negative: str
    columns: dict[str, str] = {}
    fingerprint: str
    """The sum of the rows' hashes. Empty under differential privacy."""
    site_fingerprints: list[str] = []
    """The same for each training site that is a file of its own."""
    negatives: list[str] = []
    decimals: dict[str, str] = {}
    text_label: bool = False
    decisions: dict[Literal["positive", "negative"], list[str]] | None = None
    """How they are spelled, where an audit is given a column of them."""

    @property
    def negative_values(self) -> list[str]:
        """An older folder may have them only in the sentence `negative`."""
        if self.negatives or self.negative == ANY_OTHER_VALUE:
            return self.negatives
        return self.negative.split(" or ")


class Privacy(BaseModel):
    """What protected the rows, and how much of a privacy budget was spent."""

    setting: Literal["pooled", "simulation", "deployment"]
    secure: bool
    keys: dict[str, str]
    """For each member of a secure aggregation, who made its identity key."""
    no_figures_by_site: Message | None
    epsilon: float | None
    delta: float | None
    unit: Literal["row", "person"] | None
    spent: dict[str, dict[str, float]]
    """The share of the privacy budget, by the kind of release and then by the part."""
    mu: float | None = None
    honest_sites: int = 1
    epsilon_if_one_site_is_honest: float | None = None
    rules_at_sites: bool = False
    """Whether each site has a rule of its own, which the server has not seen."""
    of_site: str | None = None
    """In a site's own folder, its name. That is made from raw rows, whatever protected the run."""


class Origin(BaseModel):
    """The training behind scores that have had a new rule since. Empty for a user's own scores."""

    method: str = ""
    data: list[str] = []
    class_weight: str = "none"
    private: bool = False
    fingerprints: list[str] = []
    """Of the rows that `fingerprinted` names, if those are known."""
    fingerprinted: Literal["files", "total", "site"] = "files"
    """All the rows and each file that trained; only all of several files; or one site's rows."""
    compared: bool = False
    """Whether the rows of the latest rule gave a fingerprint to compare with those."""
    columns: list[str] = []
    """The inputs that those cover."""
