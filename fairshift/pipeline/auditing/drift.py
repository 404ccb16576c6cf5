"""What has moved since a run or an earlier audit. Of that, only the stored sums are read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairshift.encoding.inputs import Encoding
from fairshift.encoding.profiles import profiles_of_table
from fairshift.metrics.moves import Move, Share, judge_moves, plainest
from fairshift.notices import Notice
from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.pipeline.auditing.samples import Sample, Samples, matched, people_per_row
from fairshift.pipeline.auditing.series import series, watch
from fairshift.pipeline.given import Given
from fairshift.results.drift import Drift, ScoreDrift
from fairshift.results.evaluation import meter_for
from fairshift.results.evidence import Evidence
from fairshift.results.results import Results
from fairshift.runs.drift import input_moves
from fairshift.runs.file_settings import AuditSettings
from fairshift.tables.columns import named_by, value_keys
from fairshift.tables.table import Table

FALSE_ALARMS = 0.05
"""Half of it goes to the gaps, so that many inputs cannot drown them."""


@dataclass(frozen=True)
class Comparison:
    """An audit beside the one baseline of an earlier folder."""

    earlier: Earlier
    audited: Given
    settings: AuditSettings
    text: pd.DataFrame
    """Every column of the file, as it was read."""
    source: Path
    evidence: Evidence
    results: Results

    def drift(self) -> Drift:
        earlier, then, samples = self.earlier, self.earlier.results, self._samples
        scores, bands = self._scores()
        others = [
            *samples.overall("selection_rate", "base_rate", "accuracy"),
            *samples.ranking(),
            *samples.by_group(),
            *samples.mix(),
            *self._sites(),
            *scores,
            *self._inputs(),
        ]
        judged = judge_moves(others, FALSE_ALARMS / 2)
        judged += judge_moves(list(samples.gaps()), FALSE_ALARMS / 2)
        limits = [watch(limit, self.evidence) for limit in earlier.limits]
        rows = self.audited.cohort.rows
        drift = Drift(
            against=str(earlier.folder),
            kind=then.kind,
            rows=then.baseline.rows,
            held_out=then.held_out,
            part="test" if then.baseline is then.test else "validation",
            moved=any(move.finding == "moved" for move in judged),
            limits=limits,
            moves=judged,
            scores=bands,
            notes=[],
            series=series(earlier, self.results, limits),
            run=str(earlier.head.folder) if earlier.head else None,
            lacking=self._lacking,
            capacity=earlier.capacity,
            inputs=profiles_of_table(self._encoding, self._table, rows) if self._table else [],
        )
        drift.notes, drift.action = list(self._notes(drift)), drift.called_for()
        return drift

    @cached_property
    def _suppressed(self) -> list[str]:
        """The groups whose earlier metrics are unknown, though they may have had rows."""
        then, groups = self.earlier.results, self.earlier.results.baseline.groups
        known = matched(self.results.test.groups, groups).items()
        return [name for name, old in known if then.is_noisy and not groups[old].rows]

    @cached_property
    def _samples(self) -> Samples:
        then, now = self.earlier.results, self.results.test
        people = people_per_row(now) if self.settings.subject else 1
        kept = ~np.isin(self.evidence.groups, self._suppressed)
        if self._suppressed and kept.any():
            now = meter_for(self.evidence).metrics(self.evidence.test.total.only(kept))
        # Where the baseline may have counted a person twice, its rows repeat as these do.
        counted = people_per_row(then.baseline) if self.earlier.counted_people else 1
        is_exact = self.earlier.counted_people and not then.privacy  # Sites count people apart.
        worth = counted if is_exact else min(counted, people)
        before = Sample(then.baseline, worth, worth / counted, then.is_noisy)
        if then.counts_people:
            before = Sample(then.baseline, is_noisy=True)
        return Samples(before, Sample(now, people))

    def _sites(self) -> Iterator[Move]:
        then, now = self.earlier.results, self.results.sites
        before = then.sites if then.baseline is then.test else then.validation_sites
        for name, old in matched(now, before).items() if self.settings.site else ():
            has_all_groups = not then.is_noisy or all(
                group.rows for group in before[old].groups.values()
            )
            both = self._samples.shares("selection_rate", (before[old], now[name]))
            if both and has_all_groups:
                yield Move.of_share("site_selection_rate", name, *both)

    def _scores(self) -> tuple[list[Move], ScoreDrift | None]:
        """By the earlier scores' bands. Where none were stored, that leaves their mean."""
        then, samples, scores = self.earlier.results, self._samples, self.audited.outputs.scores
        bands = then.score_bands if then.baseline is then.test else then.validation_score_bands
        if scores is None or not self.results.score_bands:
            return [], None
        if not (bands and bands.cuts):
            return samples.overall("mean_score"), None
        cuts, old, weights = bands.cuts, np.array(bands.shares), self.audited.cohort.weights
        masses = np.bincount(np.searchsorted(cuts, scores, "right"), weights, len(old))
        new = masses / masses.sum()
        earlier_rows = min(bands.rows, then.baseline.rows * samples.before.people)
        rows = min(self.results.score_bands.rows, len(scores) * samples.now.people)
        moves = []
        for at, cut in enumerate(cuts, 1):
            above = Share.of(old[at:].sum(), earlier_rows), Share.of(new[at:].sum(), rows)
            moves.append(Move.of_share("scores_from", None, *above)._replace(at=cut))
        # Half a row keeps an empty band's logarithm finite.
        index = float((new - old) @ np.log(new.clip(0.5 / max(rows, 1)) / old))
        moved = ScoreDrift(cuts=cuts, before=bands.shares, now=new.tolist(), stability_index=index)
        return [plainest(moves)], moved

    @cached_property
    def _lacking(self) -> list[str]:
        names = self.earlier.head.model.encoding.names if self.earlier.head else []
        return [name for name in names if not named_by([name], self.text.columns)]

    @cached_property
    def _encoding(self) -> Encoding:
        """Of the model's inputs that the file has."""
        whole = self.earlier.head.model.encoding if self.earlier.head else Encoding()
        return Encoding(
            numeric=[one for one in whole.numeric if one.name not in self._lacking],
            categorical=[one for one in whole.categorical if one.name not in self._lacking],
        )

    @cached_property
    def _table(self) -> Table | None:
        if not (self.earlier.head and self._encoding.names):
            return None
        model = self.earlier.head.model
        reader = replace(model.reader(self.settings, []), encoding=self._encoding)
        return model.table(reader, self.text, self.source)

    def _inputs(self) -> list[Move]:
        if not self._table:
            return []
        people = self._samples.before.people, self._samples.now.people
        rows = self.audited.cohort.rows
        return input_moves(self._encoding, self.earlier.inputs, self._table, rows, people)

    def _notes(self, drift: Drift) -> Iterator[Notice]:
        """What was not compared, or not on equal terms."""
        earlier, settings, results = self.earlier, self.settings, self.results
        config, then = earlier.config, earlier.results
        if not self._samples.groups:
            yield Notice.of("no_shared_groups", earlier=list(then.test.groups))
        if self._suppressed:
            yield Notice.of("suppressed_before", groups=self._suppressed)
        if self.audited.outputs.scores is None:
            yield Notice.of("no_scores_now")
        elif not then.score_bands and then.test.mean_over_groups("mean_score") is None:
            yield Notice.of("no_scores_before")
        if self._lacking:
            yield Notice.of("lacks_inputs", columns=self._lacking)
        if self._table and not earlier.inputs:
            yield Notice.of("no_inputs_before")
        yield from drift.stuck
        if then.counts_people and self._samples.now.people < 0.99:
            yield Notice.of("people_before")
        if any(limit.each_site for limit in drift.limits) and not settings.site:
            yield Notice.of("limit_of_each_site")
        weighted = earlier.model.weighted if earlier.model else config.get("weight")
        if bool(weighted) != bool(settings.weight):
            yield Notice.of("other_weights")
        cuts = [(one.get("threshold"), one.get("select")) for one in (config, dict(settings))]
        if earlier.model and not settings.prediction:
            yield Notice.of("own_threshold")
        elif not earlier.model and cuts[0] != cuts[1]:
            yield Notice.of("other_threshold")
        positives = (set(value_keys(one.data.positive)) for one in (then, results))
        if results.labelled and then.labelled and set.isdisjoint(*positives):
            yield Notice.of("other_positive")
