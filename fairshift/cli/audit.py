from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import FILE_FORMAT, Config, Out, Overwrite, with_flags

OVER_BUDGET = 3
_ROLES = "label", "positive", "negative", "sensitive", "site", "subject", "weight", "missing"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The model")


@with_flags(*_ROLES, "favourable", "min_group", *FILE_FORMAT)
def audit(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="Groups and a model's output; labels are optional.", show_default=False
        ),
    ] = None,
    score: Annotated[
        str | None, _option("COL", "Its scores; higher stands for the positive label.")
    ] = None,
    prediction: Annotated[
        str | None, _option("COL", "Its decisions: the label's values, or 1 and 0.")
    ] = None,
    threshold: Annotated[
        float | None, _option("T", "The decision is score >= T; 0.5 for probabilities.")
    ] = None,
    budget: Annotated[
        str | None,
        _option("KIND=GAP", "Exit with 3 if dp, eopp, fpr or eo is larger, or ratio smaller."),
    ] = None,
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

    own = {"score": score, "prediction": prediction, "threshold": threshold, "budget": budget}
    settings |= {"against": against} if against else {}
    settings |= {name: value for name, value in own.items() if value is not None}
    result = auditing.audit(file, out=out, config=config, overwrite=overwrite, **settings)

    from fairshift.report.closing import print_results

    print_results(result.folder)
    if not result.passed:
        raise typer.Exit(OVER_BUDGET)
