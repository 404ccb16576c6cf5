"""The last message of a run: all that a site needs to make a run folder of its own."""

from fairshift.encoding.shared import Reading
from fairshift.models.trained import Trained
from fairshift.packing import Record
from fairshift.postprocessing.own import OwnRule
from fairshift.postprocessing.search import FittedRule
from fairshift.sites.splits import Part


class FederationsRule(Record):
    fitted: FittedRule
    parts: list[Part]
    """The rows that it was fitted on. A site fits its own on the same."""
    asked: OwnRule
    """The goal as it was set, before any allowance for noise."""


class Delivery(Record):
    """It asks nothing. A site answers with its name, and only then looks at its rows."""

    run: str
    reading: Reading
    adverse: bool
    models: list[Trained]
    rules: list[FederationsRule]
    """One for each model, or none."""
