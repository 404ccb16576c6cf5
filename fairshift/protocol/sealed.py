"""What `secure` adds to a message, and the only things that a site then sends."""

import numpy as np

from fairshift.aggregation.fixed_point import RAW
from fairshift.aggregation.masks import Offer
from fairshift.errors import Refusal
from fairshift.packing import Record
from fairshift.protocol.questions import Question
from fairshift.protocol.sealed_survey import Form, HistogramForm, Outline

FEDERATION = "the federation"
"""The one site that the server sees."""
COUNTS = RAW + "counts"


class Call(Record):
    run: str
    sequence: int = 0
    """At 0 it asks for an offer. Each later one is masked, and answered once."""
    offers: dict[str, Offer] = {}
    form: Form | HistogramForm | None = None


class Sealed(Record):
    """At first an offer, with an outline if there is to be a survey. After that, masked words."""

    offer: Offer | None = None
    outline: Outline | None = None
    words: np.ndarray | None = None
    refusal: str | None = None
    """Why there are no words."""


def require_alike_for_all(question: Question) -> None:
    """A rule for one site, such as to select nobody, would give its sums away by subtraction."""
    if question.site_rules or list(question.sites) != [FEDERATION]:
        raise Refusal("a masked question is put to every site, and names none")
