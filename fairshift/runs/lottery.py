"""The lottery that splits tied scores: a keyed hash of a column, such as an applicant's number."""

import hashlib
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from fairshift import seeds
from fairshift.errors import InputError
from fairshift.packing import Record
from fairshift.settings import Roles
from fairshift.tables.table import Table


class Lottery(Record):
    """A person's draw depends on their own value alone, and so on no order or batch."""

    column: str
    key: str = Field(pattern="^[0-9a-f]{16}$")
    """It is no secret: whoever has it can work out anyone's draw."""

    @classmethod
    def of(cls, column: str, seed: int) -> Self:
        return cls(column=column, key=f"{seeds.derive(seed, 'lottery'):016x}")

    def draws(self, text: pd.DataFrame, used: np.ndarray, missing: Sequence[str]) -> np.ndarray:
        """For each row, a number from 0 up to 1. Those at `used` must have a value."""
        column = Table(text, Roles(missing=tuple(missing))).identifiers(self.column)
        if blanks := np.count_nonzero(np.asarray(column.keys == "", bool)[column.codes[used]]):
            raise InputError(
                f"'{column.name}' is blank in {blanks:,} of the rows, and the lottery decides by "
                "it. Give each person a value of their own."
            )
        # A program that has met a blank among whole numbers saves 17 as 17.0.
        values = column.keys.str.replace(r"^(-?[0-9]+)\.0+$", r"\1", regex=True).tolist()
        key = self.key.encode()
        hashes = b"".join(
            hashlib.blake2b(value.encode(), digest_size=8, key=key).digest() for value in values
        )
        return (np.frombuffer(hashes, ">u8") >> np.uint64(11))[column.codes] * 2.0**-53
