"""What has moved since a run or an earlier audit. Of that, only the stored sums are read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairshift.auditing.earlier import Earlier
from fairshift.auditing.reading import Audited
from fairshift.auditing.settings import AuditSettings
from fairshift.errors import listing
from fairshift.metrics.figures import Figures, overall
from fairshift.metrics.moves import Move, Share, judge_moves, plainest
from fairshift.runs.drift import input_moves
from fairshift.tables.columns import Column, named_by, value_keys
from fairshift.tables.groups import UNNAMED_GROUP, positions


def drift(
    earlier: Earlier, audited: Audited, metrics: Mapping[str, Any], settings: AuditSettings
) -> dict[str, Any]:
    before, now = earlier.metrics["test"], metrics["test"]
    groups = _matched(now["groups"], before["groups"])
    sites = _matched(metrics["sites"], earlier.metrics["sites"]) if settings.site else {}
    moves = list(_shares(["selection_rate", "base_rate", "accuracy"], None, before, now))
    for name, old in groups.items():
        moves += _shares(
            ["selection_rate"], name, before["groups"][old], now["groups"][name], "group_"
        )
    moves += _mix(before, now, groups)
    for name, old in sites.items():
        moves += _shares(
            ["selection_rate"], name, earlier.metrics["sites"][old], metrics["sites"][name], "site_"
        )
    scores, bands = _scores(earlier, audited, metrics)
    inputs, lacking = _inputs(earlier, audited, settings)
    judged = judge_moves(moves + scores + inputs)
    return {
        "against": str(earlier.folder),
        "kind": earlier.metrics["kind"],
        "rows": before["rows"],
        "held_out": earlier.metrics.get("held_out") or [],
        "moved": any(move["finding"] == "moved" for move in judged),
        "moves": judged,
        "scores": bands,
        "notes": list(_notes(earlier, audited, metrics, settings, groups, lacking)),
    }


def _matched(now: Mapping[str, Figures], before: Mapping[str, Figures]) -> dict[str, str]:
    """Each name that had rows before, with its spelling then."""
    known = [name for name, figures in before.items() if figures["rows"]]
    found = positions(Column.of_names("", np.arange(len(now)), list(now)), known)
    return {name: known[at] for name, at in zip(now, found, strict=True) if at >= 0}


def _share(figures: Figures, name: str) -> Share | None:
    value = overall(figures, name) if "groups" in figures else figures[name]
    if value is None or not figures["rows"]:
        return None
    return Share.of(value, figures["rows"], figures["intervals"].get(name))


def _shares(
    names: list[str], of: str | None, before: Figures, now: Figures, prefix: str = ""
) -> Iterator[Move]:
    for name in names:
        if (old := _share(before, name)) and (new := _share(now, name)):
            yield Move.of_share(prefix + name, of, old, new)


def _mix(before: Figures, now: Figures, groups: Mapping[str, str]) -> list[Move]:
    """Each group's share of the rows, which is 0 where it is absent."""

    def share(figures: Figures, name: str | None) -> Share:
        group = figures["groups"].get(name, {"rows": 0, "intervals": {}})
        value = group.get("share") or group["rows"] / figures["rows"]
        return Share.of(value, figures["rows"], group["intervals"].get("share"))

    gone = [name for name in before["groups"] if name not in (*groups.values(), UNNAMED_GROUP)]
    pairs = [(name, groups.get(name), name) for name in now["groups"]]
    pairs += [(name, name, None) for name in gone if before["groups"][name]["rows"]]
    return [
        Move.of_share("group_share", name, share(before, old), share(now, new))
        for name, old, new in pairs
        if groups
    ]


def _scores(
    earlier: Earlier, audited: Audited, metrics: Mapping[str, Any]
) -> tuple[list[Move], dict[str, Any] | None]:
    """By the earlier scores' bands. Format 1 stored none, which leaves their mean."""
    bands, scores = earlier.metrics.get("score_bands"), audited.outputs.scores
    if scores is None:
        return [], None
    if not (bands and bands["cuts"]):
        return list(_shares(["mean_score"], None, earlier.metrics["test"], metrics["test"])), None
    cuts, old, rows = bands["cuts"], np.array(bands["shares"]), metrics["score_bands"]["rows"]
    masses = np.bincount(np.searchsorted(cuts, scores, "right"), audited.cohort.weights, len(old))
    new = masses / masses.sum()
    moves = []
    for at, cut in enumerate(cuts, 1):
        above = Share.of(old[at:].sum(), bands["rows"]), Share.of(new[at:].sum(), rows)
        moves.append(Move.of_share("scores_from", None, *above)._replace(at=cut))
    # Half a row keeps an empty band's logarithm finite.
    stability = float((new - old) @ np.log(new.clip(0.5 / rows) / old))
    shares = {"before": bands["shares"], "now": new.tolist()}
    return [plainest(moves)], {"cuts": cuts, **shares, "stability_index": stability}


def _inputs(
    earlier: Earlier, audited: Audited, settings: AuditSettings
) -> tuple[list[Move], list[str]]:
    """The moves of those that the file has, and the names of the others."""
    if not (model := earlier.model):
        return [], []
    encoding, columns = model.encoding, audited.text.columns
    lacking = [name for name in encoding.names if not named_by([name], columns)]
    present = {
        kind: [one for one in getattr(encoding, kind) if one.name not in lacking]
        for kind in ("numeric", "categorical")
    }
    encoding = encoding.model_copy(update=present)
    if not encoding.names:
        return [], lacking
    reader = replace(model.reader(settings, []), encoding=encoding)
    table = model.table(reader, audited.text, audited.source)
    # The training rows are more than those tested, so this errs towards chance.
    return input_moves(encoding, table, earlier.metrics["test"]["rows"]), lacking


def _notes(
    earlier: Earlier,
    audited: Audited,
    metrics: Mapping[str, Any],
    settings: AuditSettings,
    groups: Mapping[str, str],
    lacking: list[str],
) -> Iterator[str]:
    """What was not compared, or not on equal terms."""
    config, then = earlier.config, earlier.metrics
    if not groups:
        yield f"No group is among the earlier ones: {listing(then['test']['groups'])}."
    if audited.outputs.scores is None:
        yield "The file has no scores, so they were not compared."
    elif not then.get("score_bands") and overall(then["test"], "mean_score") is None:
        yield "The earlier folder stores nothing of its scores, so they were not compared."
    if lacking:
        yield f"The file lacks these inputs, so they were not compared: {listing(lacking)}."
    weighted = earlier.model.weighted if earlier.model else config.get("weight")
    if bool(weighted) != bool(settings.weight):
        yield "Only one of the two has row weights, which alone can move a figure."
    if earlier.model and not settings.prediction:
        yield "These decisions come from a threshold of your own, and not from the model's rule."
    elif not earlier.model and config.get("threshold") != settings.threshold:
        yield "The threshold differs from the earlier audit's, which alone can move a figure."
    positives = (set(value_keys(one["data"]["positive"])) for one in (then, metrics))
    if metrics["labelled"] and then.get("labelled", True) and set.isdisjoint(*positives):
        yield "The positive label differs from the earlier one."
