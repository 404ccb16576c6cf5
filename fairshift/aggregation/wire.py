"""Records in Flower messages: their arrays as an ArrayRecord, and the rest as JSON."""

from importlib import metadata
from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from fairshift.errors import InputError
from fairshift.packing import Record, pack, unpack

Sent = TypeVar("Sent", bound=Record)
# `flwr run` can start the app from its bundle alone.
VERSION = next((found.version for found in metadata.distributions(name="fairshift")), "bundled")


def to_content(record: Record) -> RecordDict:
    text, arrays = pack(record)
    packed = ArrayRecord({name: Array(array) for name, array in arrays.items()})
    header = ConfigRecord({"version": VERSION, "json": text})
    return RecordDict({"fairshift": header, "arrays": packed})


def from_content(content: RecordDict, kind: type[Sent]) -> Sent:
    """Each site runs its own copy, and two releases could train differently without a sign."""
    header = content.config_records["fairshift"]
    if (version := str(header["version"])) != VERSION:
        raise InputError(f"fairshift {version} cannot work with {VERSION}. Install one everywhere.")
    arrays = {name: array.numpy() for name, array in content.array_records["arrays"].items()}
    return kind.model_validate(unpack(str(header["json"]), arrays))
