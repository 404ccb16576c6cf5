"""Records in Flower messages: their arrays as an ArrayRecord, and the rest as JSON."""

from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from fairshift.packing import Record, pack, unpack

Sent = TypeVar("Sent", bound=Record)


def to_content(record: Record) -> RecordDict:
    text, arrays = pack(record)
    packed = ArrayRecord({name: Array(array) for name, array in arrays.items()})
    return RecordDict({"fairshift": ConfigRecord({"json": text}), "arrays": packed})


def from_content(content: RecordDict, kind: type[Sent]) -> Sent:
    arrays = {name: array.numpy() for name, array in content.array_records["arrays"].items()}
    return kind.model_validate(unpack(str(content.config_records["fairshift"]["json"]), arrays))
