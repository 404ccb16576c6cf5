"""Nested values that hold arrays, as JSON plus named arrays: for messages and checkpoints."""

import json
from collections import Counter
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

Arrays = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]


class Record(BaseModel):
    """A typed value that may hold arrays, and is checked again when it is unpacked."""

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")


def pack(value: object) -> tuple[str, Arrays]:
    """Arrays of one type travel as one, because Flower's cost goes by the number of arrays."""
    pieces: dict[str, list[np.ndarray]] = {}
    ends: Counter[str] = Counter()

    def set_aside(item: object) -> object:
        if isinstance(item, BaseModel):
            return dict(item)
        if is_dataclass(item):
            return vars(item)
        array = np.asarray(item)
        kind = array.dtype.name
        pieces.setdefault(kind, []).append(array.ravel())
        ends[kind] += array.size
        return {"$Array": [kind, ends[kind] - array.size, ends[kind], array.shape]}

    text = json.dumps(value, default=set_aside)
    return text, {kind: np.concatenate(arrays) for kind, arrays in pieces.items()}


def unpack(text: str, arrays: Arrays) -> Any:
    def put_back(item: dict[str, Any]) -> object:
        if not isinstance(item.get("$Array"), list):
            return item
        kind, start, end, shape = item["$Array"]
        return arrays[kind][start:end].reshape(shape)

    return json.loads(text, object_hook=put_back)
