"""The sentence for each warning, and for each reason why a metric is undefined."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any

from fairshift.aggregation.estimate import describe_absences
from fairshift.criteria import Compared
from fairshift.errors import listing, marking, pasteable
from fairshift.metrics.compute import SMALL_CELL
from fairshift.notices import Code, Message, Notice
from fairshift.report.names import GroupNames
from fairshift.report.wording import counted, plural
from fairshift.results.rules import Doubt
from fairshift.sites.cohort import rows_left_out
from fairshift.tables.columns import split_cuts

RARE_OUTCOME = 0.25
DOUBTS: dict[Doubt, str] = {
    "too_few_rows": "too few rows were set aside",
    "no_room": "no useful rule leaves room for new people to differ by chance",
    "no_groups": "fewer than two groups have enough of the rows that it compares",
}
_ONE_SPELLING = "If they mean the same, give the files one spelling and one text encoding."
_MOST_MARKED = 3
INPUT_FIGURES = {
    "input_mean": "mean of {of}",
    "input_spread": "standard deviation of {of}",
    "input_below": "share of {of} that is under about {at:,.4g}",
    "input_blank": "share of {of} that is blank",
    "input_share": "share of {of} that is {at}",
}
IN_OWN_UNITS = "input_mean", "input_spread"

TEMPLATES: dict[Code, str] = {
    # The data.
    "column_left_out": "Column '{column}' was left out: {why}.",
    "repeated_subjects": "Some people have several rows, so the intervals count people, not rows. "
    "Someone with rows at several sites counts once at each.",
    "suspect_identifier": "'{column}' differs from row to row, like an identifier. If it is one, "
    "add {column:drop} to leave it out.",
    "suspect_unit": "'{column}' seems to hold numbers with a unit or an unknown currency. Remove "
    "that from the cells to have them read as numbers.",
    "suspect_label": "'{column}' all but gives away the label '{of}'. If it is not known before "
    "the outcome, add {column:drop} to leave it out.",
    "suspect_attribute": "'{column}' all but gives away '{of}', which is withheld from the model. "
    "Add {column:drop} to withhold that too.",
    "lost_numbers": "'{column}' holds more words than numbers, so its numbers ({share:.0%} of "
    "rows) are read as rare words, and lost. To keep them, add {column:marking} for each word.",
    "other_scale": "'{column}' averages {means[0]:.4g} at {sites[0]} and {means[1]:.4g} at "
    "{sites[1]}. Check its unit, and add {column:marking} for any value that means a blank.",
    "wholly_blank": "'{column}' is blank in every training row at {sites:list}.",
    "wholly_unlisted": "'{column}' has no value that the schema lists in any training row at "
    "{sites:list}.",
    "other_words": "'{column}' has no value in common at {sites[0]} ({values[0]:list}) and "
    "{sites[1]} ({values[1]:list}). " + _ONE_SPELLING,
    "other_groups": "The group '{groups[0]}' is at {sites[0]} and not at {sites[1]}, and "
    "'{groups[1]}' is the other way round. " + _ONE_SPELLING,
    "one_group": "'{column}' has one group only, so every gap is undefined.",
    "coarse_lottery": "{share:.0%} of the rows have the same '{column}', and so win or lose the "
    "lottery together. Give a column that differs from person to person.",
    "no_weights": "The file has no '{column}', so all rows weigh the same.",
    "labels_unused": "The labels were not used: {why}.",
    # Undefined metrics.
    "no_rows": "there are no rows",
    "no_rows_of_label": "there are no {label} rows",
    "one_group_with_rows": "fewer than two groups have rows",
    "one_group_with_label": "fewer than two groups have {label} rows",
    "one_large_group": "fewer than two groups have {least} rows",
    "one_steering_group": "fewer than two groups have {least} people behind each rate",
    "errors_not_summed": "the errors were not summed",
    "scores_all_zero": "every score is 0",
    "nobody_favoured": "no one gets the favourable decision",
    "nobody_selected": "no one is selected",
    "one_group_selected": "fewer than two groups have anyone selected",
    "no_labels": "there are no labels",
    "no_scores": "there are decisions, and no scores",
    "no_probabilities": "the scores are not probabilities",
    "not_released": "a run with epsilon does not release it",
    "suppressed": "suppressed: too noisy to report",
    # The results.
    "suppressed_groups": "The metrics leave out {groups:groups} (suppressed: too noisy to report).",
    "suppressed_sites": "No metrics for {sites:list} (suppressed: too noisy to report).",
    "suppressed_test": "The test {rows} are too few for the noise that protects privacy, so their "
    "metrics mean nothing.",
    "inverted_scores": "The scores seem reversed: negative rows score higher than positive ones. A "
    "higher score must stand for the value given as --positive.",
    "inverted_decisions": "The decisions seem reversed: negative rows get more positive decisions "
    "than positive ones. A positive decision must stand for the value given as --positive.",
    "uncalibrated": "Both outcomes were weighted equally, so the scores are not calibrated: "
    "they rank people, and are not their chances.",
    "missing_sites": "The metrics leave out {reasons:absences}.",
    "too_many_sites": "The sites are too many for metrics of their own.",
    "totals_only": "With --secure, the server never learns one site's metrics.",
    "unlike_the_folds": "The saved model selects {own:.1%} of its rows, but the metrics are of the "
    "models that --folds tested, which selected {measured:.1%}. Do not take the metrics for the "
    "saved model's: train without --folds, or use --method rule.",
    # Rules.
    "overfits": "The model does much better on its training rows than on others, so the rule was "
    "fitted on the validation rows alone. Try --set set_aside=0.3, or --set model=logistic.",
    "missed_capacity": "The rule selects {selected:.1%} of the test {rows}, and was to select "
    "{select:.1%}. Fit it again on the people it is for, with `fairshift adapt`.",
    "tied_at_capacity": "The rule selects {selected:.1%} of these rows, not {select:.1%}: rows "
    "with equal scores are decided alike.",
    "tied_at_the_top": "The top {selected:.1%} were audited, not {select:.1%}: rows with equal "
    "scores are decided alike.",
    "unfavoured_reference": "No one in {groups:groups} gets the favourable decision, so no group's "
    "impact ratio can be measured against it.",
    "estimates_group": "This rule uses an estimate of each person's {sensitive:and}, which some "
    "laws treat as using it. --method constrained does not.",
    "needs_group": "The rule is a threshold for each group, so the model needs "
    "{sensitive:and} at prediction time.",
    "replaces_site_rules": "This file's one rule takes the place of the sites' own rules.",
    "on_training_rows": "The model was trained on these rows, so its accuracy here flatters it.",
    "private_origin": "The model was trained under --epsilon. This rule and these metrics come "
    "from the file without noise, so this folder has no such guarantee of privacy.",
    # The sites' own folders.
    "rules_at_sites": "Each site's own rule stays in its folder under {folder}/, with its exact "
    "metrics. This model and these metrics have the federation's rule, and say nothing of the "
    "limit at a site.",
    "only_capacity": "The federation's rule only selects the share that was asked for: under "
    "--epsilon, one that estimates the group cannot meet a budget too. Each site's own rule aims "
    "at both.",
    "undelivered": "No run folder was delivered to {reasons:absences}. Send this one instead.",
    "trained_alone": "Each site trained alone, and the metrics are of each one's own model on its "
    "own rows. A run saves those models under sites/, and takes that of {largest} as its own.",
    "raw_rows": "This folder is made from the rows of {site} without noise, and is as "
    "confidential as they are.",
    "federations_rule": "This is the federation's rule, which was fitted to all the sites "
    "together. It promises nothing for this one.",
    # Differential privacy.
    "not_fitted_here": "This privacy guarantee (ε) holds only if the model behind the scores was "
    "not fitted on these rows. Otherwise one person can have moved everyone's score.",
    "large_delta": "delta={delta:g} is large for about {count:,.0f} {rows}: the privacy guarantee "
    "would hold even if a few of them were published whole. Set delta={better:g}.",
    "at_the_ends": "Nearly all of '{column}' lies at the ends of the schema's range or beyond "
    "them, so the model learns little from it. Check its unit, and that range.",
    "counts_people": "These counts, rates and shares are of people, not rows: each person counts "
    "once, shared among their rows. If people with many rows are selected more or less often, the "
    "share of rows that `predict` selects differs, and so do its gaps.",
    # New rows for a saved model.
    "other_score_range": "'{column}' runs from {now[0]:.4g} to {now[1]:.4g} here, and ran from "
    "{before[0]:.4g} to {before[1]:.4g} when the rule was fitted. Check its unit.",
    "unseen_values": "{count:,} of {total:,} rows have a '{column}' that training did not see, and "
    "count as rare: {values}.",
    "unseen_blanks": "{count:,} of {total:,} rows have a blank '{column}'. Training saw none, so "
    "they get its mean, {mean:.5g}.",
    "far_from_training": "{count:,} of {total:,} rows have a '{column}' far from training's mean "
    "of {mean:.5g}. Check its unit, and --decimal.",
    "varies_less": "'{column}' has a standard deviation of {now:.3g} here, and had one of "
    "{before:.3g} in training: it varies far less. Check its unit, and --decimal.",
    "blank_scores": "{count:,} rows have a blank '{column}', and get no prediction.",
    "moved_rule": "The rule was moved to the threshold {threshold:g}, where its budget is "
    "unverified. `fairshift adapt` fits one there.",
    "unseen_groups": "{count:,} rows have a blank or unknown '{column}', and get the threshold "
    "{threshold:g}, which the budget does not cover.",
    "unseen_sites": "{count:,} rows are of a site that the rule has not seen ({values}; it knows "
    "{sites:list}). They get the shared rule, which may miss the limit there. `fairshift adapt` "
    "fits one for a new site.",
    # Drift.
    "no_shared_groups": "No group is among the earlier ones: {earlier:list}.",
    "no_scores_now": "The file has no scores, so they were not compared.",
    "no_scores_before": "The earlier folder stores nothing of its scores, so they were not "
    "compared.",
    "lacks_inputs": "The file lacks these inputs, so they were not compared: {columns:list}.",
    "other_weights": "Only one of the two has row weights, which alone can move a metric.",
    "own_threshold": "These decisions come from a threshold of your own, and not from the "
    "model's rule.",
    "other_threshold": "The threshold differs from the earlier audit's, which alone can move a "
    "metric.",
    "other_positive": "The positive label differs from the earlier one.",
    "no_inputs_before": "The earlier folder stores nothing of the inputs of its own rows, so they "
    "were not compared. An audit against this one will compare them.",
    "stuck_input": "'{column}' is {value:.6g} in every row that has it. Check where it comes from.",
    "suppressed_before": "The earlier metrics of {groups:groups} were too noisy to report, so both "
    "sides leave those rows out.",
    "people_before": "The earlier metrics count each person once, and these count every row. They "
    "differ if people with many rows are selected more or less often.",
    "limit_of_each_site": "The earlier limit is for each site by itself. If the file holds several "
    "sites, name their column with --site.",
}
"""A notice that has no template here is worded by the method of `Notices` with its name."""


@dataclass(frozen=True)
class Notices(Formatter):
    """Calling it words a notice. A format such as `{sites:list}` is a key of `format_field`."""

    names: GroupNames
    unit: str = "row"
    """What the counts are of."""

    def __call__(self, message: Message) -> str:
        if isinstance(message, str):
            return message
        if template := TEMPLATES.get(message.code):
            return self.format(template, rows=plural(self.unit), **message.arguments)
        return str(getattr(self, message.code)(**message.arguments))

    def format_field(self, value: Any, format_spec: str) -> str:
        formats: dict[str, Callable[[], str]] = {
            "list": lambda: listing(value),
            "and": lambda: " and ".join(split_cuts(one)[0] for one in value),
            "groups": lambda: listing(map(self.names, value)),
            "absences": lambda: describe_absences(value),
            "drop": lambda: pasteable("--drop", value),
            "marking": lambda: marking(value),
        }
        return formats[format_spec]() if format_spec in formats else format(value, format_spec)

    def rows_left_out(self, count: int, reason: str) -> str:
        return rows_left_out({reason: count})

    def far_values(self, column: str, bins: list[tuple[int, float, bool]]) -> str:
        """Each bin is its rows, their mean, and whether they all have that value."""
        values = [
            f"{'' if exact else 'about '}{mean:.10g} in {counted(rows, 'training row')}"
            for rows, mean, exact in bins
        ]
        can_mark = len(bins) <= _MOST_MARKED and all(exact for *_, exact in bins)
        flags = marking(column, *(f"{mean:.14g}" for _, mean, _ in bins if can_mark))
        return (
            f"'{column}' has {listing(values)}, far from its other values, which alone set the "
            f"column's scale. If it stands for a blank, add {flags} to say so."
        )

    def blank_group(self, column: str, value: str, count: int) -> str:
        return (
            f"'{value}' in '{column}' counts as a group ({count:,} of the rows). If it stands for "
            f"a blank, add {marking(column, value)} to leave those rows out."
        )

    def twin_groups(self, column: str, twins: list[tuple[str, int, str, int]]) -> str:
        pairs = ["'{}' ({:,}) beside '{}' ({:,})".format(*pair) for pair in twins]
        return (
            f"'{column}' has groups that look alike, and are judged apart: {listing(pairs, 5)}. "
            "If they mean the same, give them one spelling in the file."
        )

    def near_constant(self, selected: float, base_rate: float | None) -> str:
        text = (
            f"The model decides almost the same for everyone ({selected:.1%} positive), so its "
            "small gaps mean little."
        )
        if base_rate is None:
            return text
        # A threshold of a half is to blame only if the model never leaves the common outcome.
        if max(selected, base_rate) < RARE_OUTCOME or min(selected, base_rate) > 1 - RARE_OUTCOME:
            text += f" With {base_rate:.1%} positive labels, try a threshold near that share."
        return text

    def small_groups(
        self, groups: list[str], criterion: Compared, min_group: int, of_people: bool = False
    ) -> str:
        rows = plural(self.unit)
        kinds = {
            "dp": rows,
            "eopp": f"positive {rows}",
            "fpr": f"negative {rows}",
            "eo": f"{rows} of a label",
            "ppv": f"selected {rows}",
        }
        least = f"{SMALL_CELL} {kinds[criterion]}"
        if of_people:
            least = f"{SMALL_CELL} people with {kinds[criterion]}".removesuffix(f" with {rows}")
        if min_group > SMALL_CELL:
            least = f"{min_group} {rows}" if criterion == "dp" else f"{min_group} {rows} or {least}"
        return f"Too small to judge, with fewer than {least}: {listing(map(self.names, groups))}."

    def lacks_label(self, groups: list[str], label: str) -> str:
        rate = "true" if label == "positive" else "false"
        return (
            f"No {label} rows in {listing(map(self.names, groups))}: the {rate} positive rate is "
            "undefined there, and its gap leaves them out."
        )

    def not_confident(
        self, confidence: float, doubt: Doubt, sites: list[str], needed: int, sets_aside: bool
    ) -> str:
        where, each = (f" at {listing(sites)}", " at each") if sites else ("", "")
        text = f"The budget does NOT hold with a confidence of {confidence:g}{where}"
        if doubt == "no_groups":
            return f"{text}: {DOUBTS[doubt]}."
        if doubt == "no_room":
            return f"{text}: {DOUBTS[doubt]}. Loosen the budget."
        if not sets_aside:
            return f"{text}: about {needed:,} rows{each} would do."
        return (
            f"{text}: {DOUBTS[doubt]}. About {needed:,}{each} would do. Raise set_aside, add rows, "
            "or loosen the budget."
        )

    def other_decisions(
        self, before: float, now: float, inputs: list[tuple[str, str, object, float, float]]
    ) -> str:
        """For `predict`. Each input is a move's figure, input, place, and two values."""
        text = (
            f"The model selects {now:.1%} of these rows, and selected {before:.1%} in training, so "
            "its accuracy and gaps may differ too."
        )
        moved = []
        for figure, of, at, old, new in inputs:
            what, form = INPUT_FIGURES[figure], ".4g" if figure in IN_OWN_UNITS else ".0%"
            place = "rare or new" if at is None else f"'{at}'" if isinstance(at, str) else at
            moved.append(
                f"the {what.format(of=repr(of), at=place)} went from {old:{form}} to {new:{form}}"
            )
        return f"{text} Moved most: {'; '.join(moved)}." if moved else text

    def with_own_rules(self, accuracy: float | None, selected: float) -> str:
        correct = "" if accuracy is None else f", at an accuracy of {accuracy:.3f}"
        return f"Over all the sites, their own rules select {selected:.1%}{correct}."

    def costly_ties(
        self,
        selection_rate: float,
        accuracy: float | None,
        gain: float,
        reaches: bool,
        by_adapting: bool,
    ) -> str:
        if reaches:
            cost = "put the limit out of reach"
        elif accuracy is None:
            cost = f"make the rule change {gain:.1%} more of the decisions than it need"
        else:
            cost = f"cost {gain:.3f} of accuracy"
        flag = "`fairshift adapt --lottery COL`" if by_adapting else "--lottery COL"
        right = "" if accuracy is None else f", at an accuracy of about {accuracy:.3f}"
        return (
            f"Tied scores {cost}. With {flag}, where COL numbers the people, a rule splits the "
            f"ties: it would meet the limit and select about {selection_rate:.0%}{right}."
        )

    def few_for_epsilon(self, rarer: float, enough: float, can_share: bool) -> str:
        shared = ", or use --secure with honest_sites" if can_share else ""
        return (
            f"About {rarer:,.0f} training {plural(self.unit)} have the rarer label, which is few "
            f"for this epsilon: with fewer than about {enough:,.0f}, the privacy noise costs much "
            f"accuracy. Raise epsilon or add {plural(self.unit)}{shared}."
        )


def log_warnings(*notices: Notice) -> None:
    """For those that belong to no folder's results."""
    for notice in notices:
        logging.getLogger("fairshift").warning(Notices(GroupNames([], []))(notice))
