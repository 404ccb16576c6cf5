"""No reply reaches the model or the figures unchecked."""

import math
from collections.abc import Mapping

import numpy as np

from fairshift.encoding.survey import Survey
from fairshift.errors import listing
from fairshift.metrics.tally import BINS, Tally
from fairshift.protocol.questions import Order, Replies
from fairshift.tables.columns import Kind


def screen(
    order: Order, pieces: list[Replies], rows: Mapping[str, int], failures: Mapping[str, str]
) -> tuple[Replies | None, dict[str, str]]:
    """The sound replies, sorted by site, and why each other site of the order is left out.

    `rows` holds the training rows that each site counted before the run.
    """
    left_out = {site: failures.get(site, "it did not answer") for site in order.sites}
    sound = []
    for piece in pieces:
        if not _has_right_shapes(order, piece):
            misshapen = left_out.keys() & piece.sites
            left_out |= dict.fromkeys(misshapen, "its arrays have the wrong shape")
            continue
        arrays = piece.losses, piece.tally.sums, *piece.weights.values()
        finite = np.all([np.isfinite(a).reshape(len(a), -1).all(1) for a in arrays], axis=0)
        possible = _adds_up(piece.tally)
        kept = []
        for at, site in enumerate(piece.sites):
            if site not in left_out:
                continue
            if not finite[at]:
                left_out[site] = "its reply holds NaN or infinity"
            elif piece.rows[at] != rows[site]:
                left_out[site] = f"it reports {piece.rows[at]:,} training rows, not {rows[site]:,}"
            elif not possible[at]:
                left_out[site] = "its tally does not add up"
            else:
                kept.append(at)
                del left_out[site]
        if kept:
            sound.append(piece if len(kept) == len(piece.sites) else piece.take(np.array(kept)))
    if not sound:
        return None, left_out
    replies = Replies.join(sound)
    if replies.sites != sorted(replies.sites):
        replies = replies.take(np.argsort(np.array(replies.sites, object)))
    return replies, left_out


def _has_right_shapes(order: Order, piece: Replies) -> bool:
    sites, weights = len(piece.sites), order.weights if order.round else {}
    cells = sites, len(order.parts), len(order.thresholds), 2
    histogram = piece.tally.histogram
    return (
        sites > 0
        and _is(piece.rows, "i", (sites,))
        and _is(piece.losses, "f", (sites,))
        and _is(piece.tally.sums, "f", (*cells, 4))
        and (_is(histogram, "i", (*cells, BINS)) if order.histograms else histogram is None)
        and {name: (value.shape, value.dtype) for name, value in piece.weights.items()}
        == {name: ((sites, *value.shape), value.dtype) for name, value in weights.items()}
    )


def _is(array: np.ndarray | None, kind: str, shape: tuple[int, ...]) -> bool:
    return array is not None and array.dtype.kind == kind and array.shape == shape


def _adds_up(tally: Tally) -> np.ndarray:
    """For each site: no sum is negative, and no cell has more decisions or scores than rows."""
    sums = tally.sums
    sound = (sums >= 0).all(-1) & (sums[..., 1:3] <= sums[..., :1]).all(-1)
    if tally.histogram is not None:
        sound &= (tally.histogram.min(-1) >= 0) & (tally.histogram.sum(-1) == sums[..., 0])
    return np.asarray(np.all(sound, axis=(1, 2, 3)))


def are_counts(counts: np.ndarray | None, shape: tuple[int, ...]) -> bool:
    return counts is not None and _is(counts, "i", shape) and bool((counts >= 0).all())


def is_sound_survey(survey: Survey, fits: int) -> bool:
    return len(survey.fits) == (1 if survey.held_out else fits) and all(
        len(sums.kinds) == len(Kind)
        and min(*sums.kinds, sums.numbers, sums.squared_deviations, *sums.categories.values()) >= 0
        and not math.isnan(sums.total + sums.squared_deviations)
        for columns in survey.fits
        for sums in columns
    )


def describe_absences(left_out: Mapping[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for site, reason in sorted(left_out.items()):
        by_reason.setdefault(reason, []).append(site)
    return "; ".join(f"{listing(sites)} ({reason})" for reason, sites in by_reason.items())
