"""Sites that answer with noise about given scores or decisions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairshift.client.host import PrivateHost
from fairshift.encoding.inputs import TableFeatures
from fairshift.encoding.rows import EncodedRows
from fairshift.errors import InputError
from fairshift.models.column import ColumnScorer
from fairshift.plan import Plan
from fairshift.scorers import Scorer
from fairshift.sites.outline import Outline, listed
from fairshift.sites.outputs import means_positive
from fairshift.sites.row_by_row import PrivateSite
from fairshift.sites.score_scale import ScoreScale, listed_scores
from fairshift.sites.splits import Part
from fairshift.tables.columns import Column, key
from fairshift.tables.row_by_row import mention


@dataclass(kw_only=True)
class PrivateScoresHost(PrivateHost):
    """A row's outputs follow from its own cells and the schema. One that lacks any is left out."""

    @cached_property
    def rows(self) -> EncodedRows:
        given, groups = self.plan.given, len(Outline.of(self.plan.settings).groups)
        assert given
        # Sites that were read together share their columns.
        outputs = self._outputs(
            {key(one): own for one, own in self.private_sites[0].inputs.items()}
        )
        is_whole, parts = np.isfinite(outputs).all(1), np.full(len(outputs), Part.TEST, np.int8)
        sites = [
            replace(site, rows=site.rows[is_whole[site.rows]], parts=parts)
            for site in self.private_sites
        ]

        def encode(site: PrivateSite, rows: np.ndarray) -> TableFeatures:
            return TableFeatures.of_numbers(outputs[rows])

        rows = EncodedRows.encode_privately(sites, encode, groups)
        assert isinstance(rows.features, TableFeatures)
        values = rows.features.values
        decisions = values[:, -1] > 0 if given.prediction else None
        return replace(rows, features=TableFeatures.of_numbers(values[:, :1]), decisions=decisions)

    @cached_property
    def scorer(self) -> Scorer:
        return ColumnScorer(scale_of(self.plan))

    def _outputs(self, columns: dict[str, Column]) -> np.ndarray:
        """As (row, output): the score, the decision, or both. NaN stands for a lack."""
        given, schema, outputs = self.plan.given, self.plan.settings.schema, []
        assert given and schema
        if given.score and (scale := scale_of(self.plan)):
            column = columns[key(given.score)]
            if scale.is_listed:
                outputs.append(_by_value(column, *listed_scores(schema, given.score)))
            else:
                outputs.append(column.numbers[column.codes])
        if given.prediction:
            outputs.append(_by_value(columns[key(given.prediction)], *listed_decisions(self.plan)))
        for name, own in zip(given.columns, outputs, strict=True):
            mention(
                ~np.isfinite(own),
                columns[key(name)],
                "are left out, for a value that the schema lacks",
            )
        return np.column_stack(outputs)


def scale_of(plan: Plan) -> ScoreScale | None:
    """None if there are only decisions."""
    assert plan.given and plan.settings.schema
    return ScoreScale.of(plan.settings.schema, plan.given.score) if plan.given.score else None


def listed_decisions(plan: Plan) -> tuple[list[str], np.ndarray]:
    """The keys of the decisions that the schema lists, and whether each is positive."""
    given, schema, outline = plan.given, plan.settings.schema, Outline.of(plan.settings)
    assert given and given.prediction and schema
    for name, values in schema.categories.items():
        if key(name) == key(given.prediction):
            column, label = listed(name, list(filter(str.strip, values))), outline.label.values
            positive = means_positive(column, label, list(label.keys[outline.positive]))
            return list(column.keys), positive
    raise InputError(f"List the values of '{given.prediction}' among the schema's categories.")


def _by_value(column: Column, keys: list[str], meanings: np.ndarray) -> np.ndarray:
    return np.r_[meanings, np.nan][column.among(keys)[column.codes]]
