"""What `epsilon` rules out, and the defaults that it sets."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairshift.errors import InputError, refuse_all
from fairshift.settings import Settings

METHODS = "fedavg", "rule", "constrained"
DEFAULTS = {"model": "logistic", "bins": 16, "rounds": 40}
_ONE_GRADIENT = "a round is one clipped gradient of all the rows, and the server's own step"
_TABLES = "only the additive model of a table's columns has a bound on each row's gradient"
_TIES_ROWS = "that term of the loss is no sum over rows"
UNUSED = {
    **dict.fromkeys(("image", "backbone", "model", "hidden", "encoder"), _TABLES),
    **dict.fromkeys(("local_steps", "batch_size", "batches", "learning_rate"), _ONE_GRADIENT),
    **dict.fromkeys(("weight_decay", "server_optimizer", "server_learning_rate"), _ONE_GRADIENT),
    **dict.fromkeys(("fraction", "min_sites"), "every site answers every request"),
    "weight": "a row's weight has no bound",
    "split": "the noise is set for parts of known shares, each with all of a person's rows",
    "folds": "each fold would spend epsilon again",
    "selection": "no round is tallied, and the last model is returned",
    "min_category_count": "the schema lists the categories",
}
"""Each must keep its default, for this reason."""


def inherited(preset: Mapping[str, object]) -> dict[str, object]:
    """What a private run starts from. A preset's images are kept, to be refused by name."""
    usual = {key: Settings.model_fields[key].default for key in UNUSED}
    return (
        usual | DEFAULTS | {key: own for key, own in preset.items() if key != "min_category_count"}
    )


def refuse_unfit(values: Mapping[str, object], method: str | None) -> None:
    """Names at once all that stands between these settings and a private run.

    `method` is None where the scores are given.
    """
    faults = [*_of_method(method), *_of_unused(values, method), *_lacking(values)]
    if faults or not method:  # A federation's settings may leave the roles to each run.
        faults += _lacking_roles(values)
    refuse_all(map(InputError, faults))


def _of_method(name: str | None) -> Iterator[str]:
    if name and name not in METHODS:
        why = "its loss ties a batch's rows together, so " if name == "wfds" else ""
        yield (
            f"--epsilon cannot work with {name}: {why}nothing bounds what one row does to it. "
            "Use --method fedavg, or with a budget --method rule or constrained."
        )


def _of_unused(values: Mapping[str, object], method: str | None) -> Iterator[str]:
    for key in filter(values.get, UNUSED):
        field = Settings.model_fields[key]
        try:
            value = TypeAdapter[Any](field.rebuild_annotation()).validate_python(values[key])
        except ValidationError:
            value = values[key]
        if value != DEFAULTS.get(key, field.default):
            yield f"--epsilon cannot work with {key}={values[key]}: {UNUSED[key]}."
    for key in ("fairness_weight", "pgd_steps", "smoothing"):
        if method == "constrained" and str(values.get(key) or 0) not in ("0", "0.0"):
            yield f"--epsilon cannot work with {key}={values[key]}: {_TIES_ROWS}."
    # Release 0.2 stored 2. Its runs are read as today's are, if their rows then read the same.
    if values.get("reader_version") in (1, "1"):
        yield "--epsilon cannot work with reader_version=1: each row is read by itself."


def _lacking(values: Mapping[str, object]) -> Iterator[str]:
    if not values.get("schema"):
        yield (
            "--epsilon needs the table's columns and values to be public. Draft them with "
            "`fairshift schema FILE --out schema.yaml`, read that, and give it as --schema."
        )
    if str(values.get("honest_sites") or 1) != "1" and not values.get("secure"):
        yield "With honest_sites, give --secure: sites can share the noise only behind masks."


def _lacking_roles(values: Mapping[str, object]) -> Iterator[str]:
    if not values.get("label"):
        yield "--epsilon needs the outcome's column. Name it with --label."
    if not values.get("sensitive"):
        yield "--epsilon needs the groups' column. Name it with --sensitive."
