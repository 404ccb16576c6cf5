"""What `epsilon` rules out, and the defaults that it sets."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fairshift.errors import InputError
from fairshift.settings import Settings

METHODS = "fedavg", "rule"
DEFAULTS = {"model": "logistic", "bins": 16, "rounds": 40}
_ONE_GRADIENT = "a round is one clipped gradient of all the rows, and the server's own step"
_TABLES = "only the additive model of a table's columns has a bound on each row's gradient"
UNUSED = {
    **dict.fromkeys(("image", "backbone", "model", "hidden", "encoder"), _TABLES),
    **dict.fromkeys(("local_steps", "batch_size", "batches", "learning_rate"), _ONE_GRADIENT),
    **dict.fromkeys(("weight_decay", "server_optimizer", "server_learning_rate"), _ONE_GRADIENT),
    **dict.fromkeys(("fraction", "min_sites"), "every site answers every request"),
    "weight": "a row's weight has no bound",
    "folds": "each fold would spend epsilon again",
    "selection": "no round is tallied, and the last model is returned",
    "min_category_count": "the schema lists the categories",
}
"""Each must keep its default, for this reason."""


def require_private_method(name: str) -> None:
    if name not in METHODS:
        why = "its loss ties a batch's rows together, so " if name == "wfds" else ""
        raise InputError(
            f"--epsilon cannot work with {name}: {why}nothing bounds what one row does to it. "
            "Use --method fedavg, or --method rule with a budget."
        )


def inherited(preset: Mapping[str, object]) -> dict[str, object]:
    """What a private run starts from. A preset's images are kept, to be refused by name."""
    usual = {key: Settings.model_fields[key].default for key in UNUSED}
    return (
        usual | DEFAULTS | {key: own for key, own in preset.items() if key != "min_category_count"}
    )


def refuse_unused(values: Mapping[str, object]) -> None:
    for key in filter(values.get, UNUSED):
        field = Settings.model_fields[key]
        try:
            value = TypeAdapter[Any](field.rebuild_annotation()).validate_python(values[key])
        except ValidationError:
            value = values[key]
        if value != DEFAULTS.get(key, field.default):
            raise InputError(f"--epsilon cannot work with {key}={values[key]}: {UNUSED[key]}.")
    # Release 0.2 stored 2. Its runs are read as today's are, if their rows then read the same.
    if values.get("reader_version") in (1, "1"):
        raise InputError("--epsilon cannot work with reader_version=1: each row is read by itself.")
    if not values.get("schema"):
        raise InputError(
            "--epsilon needs the table's columns and values to be public. Draft them with "
            "`fairshift schema FILE --out schema.yaml`, read that, and give it as --schema."
        )
