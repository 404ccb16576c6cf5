"""No answer reaches the model or the figures unchecked."""

import math
from collections.abc import Mapping

import numpy as np

from fairshift.encoding.histogram import Histogram
from fairshift.encoding.statistics import SiteStatistics
from fairshift.errors import listing
from fairshift.metrics.tally import Tally
from fairshift.protocol.answers import DIVERGED, Answer, is_finite
from fairshift.protocol.questions import Question
from fairshift.tables.columns import Kind


def screen(question: Question, answers: list[Answer], failures: Mapping[str, str]) -> Answer:
    """The total of the sound answers. It is the same bytes in whichever order they came."""
    left_out = {site: failures.get(site, "it did not answer") for site in question.sites}
    sound = []
    for answer in sorted(answers, key=lambda answer: answer.sites):
        left_out |= dict.fromkeys(left_out.keys() & answer.left_out, DIVERGED)
        awaited = left_out.keys() & answer.sites
        if len(awaited) < len(answer.sites):
            left_out |= dict.fromkeys(awaited, "it answers twice, or unasked")
        elif awaited and (fault := _fault(question, answer)):
            left_out |= dict.fromkeys(awaited, fault)
        elif awaited:
            sound.append(answer)
            for site in awaited:
                del left_out[site]
    return Answer.sum(sound).model_copy(update={"left_out": left_out})


def _fault(question: Question, answer: Answer) -> str | None:
    found = [(name, False, term.shape) for name, term in answer.total.items()]
    found += [(name, True, term.shape) for name, term in answer.by_site.items()]
    wanted = {
        (name, apart := question.keeps_apart(name), (len(answer.sites),) * apart + shape)
        for name, shape in question.terms.items()
    }
    terms = (answer.total | answer.by_site).values()
    if set(found) != wanted or any(term.dtype.kind not in "if" for term in terms):
        return "its arrays have the wrong shape"
    if not all(is_finite(term.ravel()) for term in terms):
        return DIVERGED
    if question.release:
        return None
    if (rows := answer.total["rows"]) != (
        counted := sum(map(question.sites.__getitem__, answer.sites))
    ):
        return f"it reports {rows:,.0f} training rows, not {counted:,.0f}"
    if not all(asked.is_possible(answer.sums(at)) for at, asked in enumerate(question.sums)):
        return "its sums for the rule do not add up"
    if question.probe and not question.probe.is_possible(answer.probed):
        return "its sums for the inputs' importance do not add up"
    return None if _adds_up(answer.tally) else "its tally does not add up"


def _adds_up(tally: Tally) -> bool:
    """No sum is negative, and no cell has more decisions or scores than rows."""
    sums = tally.sums
    sound = (sums >= 0).all(-1) & (sums[..., 1:3] <= sums[..., :1]).all(-1)
    if tally.histogram is not None:
        # Weights are added in another order for the histogram.
        whole = np.isclose(tally.histogram.sum(-1), tally.rows, rtol=1e-9, atol=0.1)
        sound &= (tally.histogram.min(-1) >= 0) & whole
    return bool(sound.all())


def are_counts(counts: np.ndarray | None, shape: tuple[int, ...]) -> bool:
    if counts is None or counts.dtype.kind != "i" or counts.shape != shape:
        return False
    return bool((counts >= 0).all())


def are_sound_statistics(statistics: SiteStatistics, fits: int) -> bool:
    if not 0 <= statistics.weight_total < math.inf:
        return False
    if statistics.backbone and not statistics.backbone.is_sound(fits):
        return False
    return len(statistics.fits) == (1 if statistics.held_out else fits) and all(
        len(sums.kinds) == len(Kind)
        and min(*sums.kinds, sums.numbers, sums.squared_deviations, *sums.categories.values()) >= 0
        and not math.isnan(sums.total + sums.squared_deviations)
        and (not sums.histogram or _is_of(sums.histogram, sums.numbers))
        for columns in statistics.fits
        for sums in columns
    )


def _is_of(histogram: Histogram, numbers: int) -> bool:
    return histogram.is_sound() and histogram.rows.sum() == numbers


def describe_absences(left_out: Mapping[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for site, reason in sorted(left_out.items()):
        by_reason.setdefault(reason, []).append(site)
    return "; ".join(f"{listing(sites)} ({reason})" for reason, sites in by_reason.items())
