"""What has moved since a run or an earlier audit. Of that, only the stored sums are read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fairshift.metrics.moves import Move, Share, judge_moves, plainest
from fairshift.metrics.values import Estimates, GroupMetrics, Metrics
from fairshift.notices import Notice
from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.pipeline.auditing.reading import Audited
from fairshift.results.results import Drift, Results, ScoreDrift
from fairshift.runs.drift import input_moves
from fairshift.runs.file_settings import AuditSettings
from fairshift.tables.columns import Column, named_by, value_keys
from fairshift.tables.groups import UNNAMED_GROUP, positions


def drift(earlier: Earlier, audited: Audited, results: Results, settings: AuditSettings) -> Drift:
    then = earlier.results
    before, now = then.test, results.test
    groups = _matched(now.groups, before.groups)
    sites = _matched(results.sites, then.sites) if settings.site else {}
    moves = list(_shares(["selection_rate", "base_rate", "accuracy"], None, before, now))
    for name, old in groups.items():
        moves += _shares(["selection_rate"], name, before.groups[old], now.groups[name], "group_")
    moves += _mix(before, now, groups)
    for name, old in sites.items():
        moves += _shares(["selection_rate"], name, then.sites[old], results.sites[name], "site_")
    scores, bands = _scores(then, audited, results)
    inputs, lacking = _inputs(earlier, audited, settings)
    judged = judge_moves(moves + scores + inputs)
    return Drift(
        against=str(earlier.folder),
        kind=then.kind,
        rows=before.rows,
        held_out=then.held_out,
        moved=any(move.finding == "moved" for move in judged),
        moves=judged,
        scores=bands,
        notes=list(_notes(earlier, audited, results, settings, groups, lacking)),
    )


def _matched(now: Mapping[str, Estimates], before: Mapping[str, Estimates]) -> dict[str, str]:
    """Each name that had rows before, with its spelling then."""
    known = [name for name, metrics in before.items() if metrics.rows]
    found = positions(Column.of_names("", np.arange(len(now)), list(now)), known)
    return {name: known[at] for name, at in zip(now, found, strict=True) if at >= 0}


def _share(metrics: Estimates, name: str) -> Share | None:
    if isinstance(metrics, Metrics) and name == "mean_score":
        value = metrics.mean_over_groups(name)
    else:
        value = metrics[name]
    if value is None or not metrics.rows:
        return None
    return Share.of(value, metrics.rows, metrics.intervals.get(name))


def _shares(
    names: list[str], of: str | None, before: Estimates, now: Estimates, prefix: str = ""
) -> Iterator[Move]:
    for name in names:
        if (old := _share(before, name)) and (new := _share(now, name)):
            yield Move.of_share(prefix + name, of, old, new)


def _mix(before: Metrics, now: Metrics, groups: Mapping[str, str]) -> list[Move]:
    """Each group's share of the rows, which is 0 where it is absent."""

    def share(metrics: Metrics, name: str | None) -> Share:
        group = GroupMetrics(rows=0) if name is None else metrics.groups[name]
        value = group.share or group.rows / metrics.rows
        return Share.of(value, metrics.rows, group.intervals.get("share"))

    gone = [name for name in before.groups if name not in (*groups.values(), UNNAMED_GROUP)]
    pairs: list[tuple[str, str | None, str | None]]
    pairs = [(name, groups.get(name), name) for name in now.groups]
    pairs += [(name, name, None) for name in gone if before.groups[name].rows]
    return [
        Move.of_share("group_share", name, share(before, old), share(now, new))
        for name, old, new in pairs
        if groups
    ]


def _scores(then: Results, audited: Audited, now: Results) -> tuple[list[Move], ScoreDrift | None]:
    """By the earlier scores' bands. Format 1 stored none, which leaves their mean."""
    bands, scores = then.score_bands, audited.outputs.scores
    if scores is None or not now.score_bands:
        return [], None
    if not (bands and bands.cuts):
        return list(_shares(["mean_score"], None, then.test, now.test)), None
    cuts, old, rows = bands.cuts, np.array(bands.shares), now.score_bands.rows
    masses = np.bincount(np.searchsorted(cuts, scores, "right"), audited.cohort.weights, len(old))
    new = masses / masses.sum()
    moves = []
    for at, cut in enumerate(cuts, 1):
        above = Share.of(old[at:].sum(), bands.rows), Share.of(new[at:].sum(), rows)
        moves.append(Move.of_share("scores_from", None, *above)._replace(at=cut))
    # Half a row keeps an empty band's logarithm finite.
    stability = float((new - old) @ np.log(new.clip(0.5 / rows) / old))
    moved = ScoreDrift(cuts=cuts, before=bands.shares, now=new.tolist(), stability_index=stability)
    return [plainest(moves)], moved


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
    return input_moves(encoding, table, earlier.results.test.rows), lacking


def _notes(
    earlier: Earlier,
    audited: Audited,
    results: Results,
    settings: AuditSettings,
    groups: Mapping[str, str],
    lacking: list[str],
) -> Iterator[Notice]:
    """What was not compared, or not on equal terms."""
    config, then = earlier.config, earlier.results
    if not groups:
        yield Notice.of("no_shared_groups", earlier=list(then.test.groups))
    if audited.outputs.scores is None:
        yield Notice.of("no_scores_now")
    elif not then.score_bands and then.test.mean_over_groups("mean_score") is None:
        yield Notice.of("no_scores_before")
    if lacking:
        yield Notice.of("lacks_inputs", columns=lacking)
    weighted = earlier.model.weighted if earlier.model else config.get("weight")
    if bool(weighted) != bool(settings.weight):
        yield Notice.of("other_weights")
    if earlier.model and not settings.prediction:
        yield Notice.of("own_threshold")
    elif not earlier.model and config.get("threshold") != settings.threshold:
        yield Notice.of("other_threshold")
    positives = (set(value_keys(one.data.positive)) for one in (then, results))
    if results.labelled and then.labelled and set.isdisjoint(*positives):
        yield Notice.of("other_positive")
