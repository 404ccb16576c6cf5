"""Warnings as data. `report/notices.py` words them."""

from typing import Literal, Self

from pydantic import (
    BaseModel,
    JsonValue,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
)

DataCode = Literal[
    "rows_left_out",
    "column_left_out",
    "repeated_subjects",
    "suspect_identifier",
    "suspect_unit",
    "suspect_label",
    "suspect_attribute",
    "lost_numbers",
    "far_values",
    "other_scale",
    "wholly_blank",
    "wholly_unlisted",
    "other_words",
    "other_groups",
    "one_group",
    "blank_group",
    "twin_groups",
    "no_weights",
    "labels_unused",
]
MetricCode = Literal["near_constant", "small_groups", "lacks_label", "suppressed_groups"]
UndefinedCode = Literal[
    "no_rows",
    "no_rows_of_label",
    "one_group_with_rows",
    "one_group_with_label",
    "one_large_group",
    "one_steering_group",
    "errors_not_summed",
    "scores_all_zero",
    "nobody_favoured",
    "nobody_selected",
    "one_group_selected",
    "no_labels",
    "no_scores",
    "no_probabilities",
    "not_released",
    "suppressed",
]
ResultCode = Literal[
    "verdict",
    "inverted_scores",
    "inverted_decisions",
    "uncalibrated",
    "missing_sites",
    "too_many_sites",
    "unlike_the_folds",
    "overfits",
    "not_confident",
    "missed_capacity",
    "tied_at_capacity",
    "tied_at_the_top",
    "unfavoured_reference",
    "costly_ties",
    "coarse_lottery",
    "estimates_group",
    "needs_group",
    "replaces_site_rules",
    "on_training_rows",
    "private_origin",
    "few_for_epsilon",
    "large_delta",
    "at_the_ends",
    "counts_people",
    "suppressed_sites",
    "suppressed_test",
    "totals_only",
    "rules_at_sites",
    "with_own_rules",
    "only_capacity",
    "undelivered",
    "raw_rows",
    "trained_alone",
    "not_fitted_here",
    "federations_rule",
]
DriftCode = Literal[
    "no_shared_groups",
    "no_scores_now",
    "no_scores_before",
    "lacks_inputs",
    "other_weights",
    "own_threshold",
    "other_threshold",
    "other_positive",
    "no_inputs_before",
    "stuck_input",
    "suppressed_before",
    "people_before",
    "limit_of_each_site",
    "other_decisions",
]
NewRowsCode = Literal[
    "other_score_range",
    "unseen_values",
    "unseen_blanks",
    "far_from_training",
    "varies_less",
    "blank_scores",
    "moved_rule",
    "unseen_groups",
    "unseen_sites",
]
Code = Literal[DataCode, MetricCode, UndefinedCode, ResultCode, DriftCode, NewRowsCode]


class Notice(BaseModel):
    """A warning, or the reason why a metric is undefined, as a code with arguments."""

    code: Code
    arguments: dict[str, JsonValue] = {}

    @classmethod
    def of(cls, code: Code, **arguments: object) -> Self:
        return cls.model_validate({"code": code, "arguments": arguments})

    def __hash__(self) -> int:
        return hash(self.code)

    @model_serializer(mode="wrap")
    def _worded(self, as_data: SerializerFunctionWrapHandler, info: SerializationInfo) -> object:
        """A dump whose context is a function that words notices holds their sentences."""
        return info.context(self) if info.context else as_data(self)


Message = Notice | str
"""Text is shown as it is. It comes from a user's own method, or from a stored file."""
