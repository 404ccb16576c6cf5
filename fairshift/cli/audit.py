from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import (
    FILE_FORMAT,
    PRIVACY,
    Config,
    Out,
    Overwrite,
    refuse_arguments,
    with_flags,
)

OVER_BUDGET = 3
_ROLES = "label", "positive", "negative", "sensitive", "site", "subject", "weight", "missing"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The model")


Score = Annotated[str | None, _option("COL", "Its scores; higher stands for the positive label.")]
Prediction = Annotated[str | None, _option("COL", "Its decisions: the label's values, or 1 and 0.")]
Threshold = Annotated[
    float | None, _option("T", "The decision is score >= T; 0.5 for probabilities.")
]
Limit = Annotated[
    list[str] | None,
    _option(
        "KIND=GAP", "Exit with 3 if dp, eopp, fpr, eo or ppv is larger, or ratio less. May repeat."
    ),
]
Select = Annotated[float | None, _option("SHARE", "Audit this top share of the ranking.")]
Reference = Annotated[str | None, _option("GROUP", "Give each group's impact ratio over this one.")]
FLAGS = *_ROLES, "favourable", "min_group", "set", *PRIVACY, *FILE_FORMAT


def given(**own: object) -> dict[str, object]:
    return {name: value for name, value in own.items() if value not in (None, [])}


@with_flags(*FLAGS)
def audit(
    file: Annotated[
        list[str] | None,
        typer.Argument(
            help="Groups and a model's output, and any labels. Several files are sites, as are "
            "a folder's.",
            show_default=False,
        ),
    ] = None,
    score: Score = None,
    prediction: Prediction = None,
    threshold: Threshold = None,
    select: Select = None,
    budget: Limit = None,
    reference: Reference = None,
    against: Annotated[
        Path | None, _option("DIR", "A run or an earlier audit: say what has moved since.")
    ] = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Measure how accurate and how fair any model is, from its scores or decisions in a file."""
    from fairshift.pipeline.auditing import api as auditing

    refuse_arguments(settings)
    settings |= given(
        score=score, prediction=prediction, threshold=threshold, budget=budget, against=against
    )
    settings |= given(select=select, reference=reference)
    result = auditing.audit(file or None, out=out, config=config, overwrite=overwrite, **settings)

    from fairshift.report.closing import print_results

    print_results(result.folder)
    if not result.passed:
        raise typer.Exit(OVER_BUDGET)
