"""Loads a metrics.json of any format. Its stored sentences stay as they are."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fairshift.errors import InputError
from fairshift.metrics.values import Metrics
from fairshift.notices import Message
from fairshift.results.gaps import is_no_better_than_chance
from fairshift.results.judging import judge
from fairshift.results.results import Results
from fairshift.results.verdict import IN_WORDS, Findings, Gap, LeftOut, SiteVerdict, Verdict


class _WithoutStatus(Findings):
    """A verdict of format 1 or 2."""

    met: bool
    refuted: bool = False
    summary: Message


class _Twins(BaseModel):
    notices: list[Message] | None = None
    """The warnings, before they were worded."""
    budget: Verdict | _WithoutStatus | None = None


def load_results(
    content: Mapping[str, object], source: Path, sensitive: Sequence[str] = ()
) -> Results:
    """`sensitive` names the groups' columns, which formats 1 and 2 kept only in config.yaml."""
    try:
        results = Results.model_validate({"sensitive": sensitive, **content, "budget": None})
        twins = _Twins.model_validate(content)
    except ValidationError as error:
        raise damaged(source, error) from None
    for metrics in filter(None, [results.test, results.validation, *results.every_site.values()]):
        _fill_in_rates(metrics)
    if isinstance(stored := twins.budget, _WithoutStatus):
        results.budget = _judged_again(stored, results)
        results.warnings = [IN_WORDS if one == stored.summary else one for one in results.warnings]
    elif stored:
        results.budget = stored.model_copy(update={"summary": IN_WORDS})
    if twins.notices is not None:
        results.warnings = twins.notices
    return results


def damaged(source: Path, error: ValidationError) -> InputError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    fault = f"has no '{place}'" if first["type"] == "missing" else f"is damaged at '{place}'"
    return InputError(
        f"{source} {fault}, so it was changed or is not from fairshift. Restore it, or repeat the "
        "command that wrote it."
    )


def _fill_in_rates(metrics: Metrics) -> None:
    """Format 1 stored these by group alone."""
    for rate in ("base_rate", "selection_rate"):
        if not metrics.has(rate):
            setattr(metrics, rate, metrics.mean_over_groups(rate))


def _judged_again(stored: _WithoutStatus, results: Results) -> Verdict:
    """The status comes from the stored numbers. What the folder concluded stays as it is."""
    found = Findings.model_validate({name: getattr(stored, name) for name in Findings.model_fields})
    found.no_better_than_chance = is_no_better_than_chance(results.test)
    if results.kind == "run" and not found.sites:
        found.sites = {name: _site(found, results, name) for name in results.every_site}
    if (whole := results.test[found.budget.figure]) is not None:
        gap = 1 - whole if found.criterion == "ratio" else whole
        within = found.budget.allows(gap) or gap == found.test.gap
        found.left_out = [
            LeftOut(group=name, lacks="rows", counted=False, gap=gap, within=within)
            for name in found.left_out_groups
        ]
    kept = {"met": stored.met, "refuted": stored.refuted, "summary": stored.summary}
    return judge(found, results.kind, results.rule).model_copy(update=kept)


def _site(found: Findings, results: Results, name: str) -> SiteVerdict:
    """Format 1 judged no site by itself."""
    budget, metrics = found.budget, results.site(name)
    gap, interval = metrics[budget.figure], metrics.intervals.get(budget.figure)
    can_judge = gap is not None and not metrics.small_groups
    return SiteVerdict(
        own_rule=False,
        held_out=name in results.held_out,
        met=budget.allows(gap) if can_judge else None,
        refuted=bool(can_judge and interval and interval[0] > budget.gap),
        selection=None,
        test=Gap(
            gap=gap,
            interval=interval,
            met=budget.allows(gap),
            undefined=metrics.undefined.get(budget.figure),
        ),
    )
