"""No reply reaches the model or the figures unchecked."""

from collections.abc import Mapping

import numpy as np

from fairshift.client.protocol import Order, Replies
from fairshift.errors import listing
from fairshift.metrics.tally import BINS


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
        kept = []
        for at, site in enumerate(piece.sites):
            if site not in left_out:
                continue
            if not finite[at]:
                left_out[site] = "its reply holds NaN or infinity"
            elif piece.rows[at] != rows[site]:
                left_out[site] = f"it reports {piece.rows[at]:,} training rows, not {rows[site]:,}"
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
        and piece.rows.shape == piece.losses.shape == (sites,)
        and piece.tally.sums.shape == (*cells, 4)
        and np.shape(histogram) == ((*cells, BINS) if order.histograms else ())  # type: ignore[arg-type]
        and {name: (value.shape, value.dtype) for name, value in piece.weights.items()}
        == {name: ((sites, *value.shape), value.dtype) for name, value in weights.items()}
    )


def describe_absences(left_out: Mapping[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for site, reason in sorted(left_out.items()):
        by_reason.setdefault(reason, []).append(site)
    return "; ".join(f"{listing(sites)} ({reason})" for reason, sites in by_reason.items())
