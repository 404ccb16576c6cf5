"""Groups' names as a reader needs them. A code says nothing without its column."""

import re
from collections.abc import Iterable, Sequence

from fairshift.report.wording import quoted
from fairshift.tables.columns import split_cuts
from fairshift.tables.groups import AND, VALUE

_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)?"
_CODE = re.compile(rf"(under-)?{_NUMBER}(-up|-{_NUMBER})?|true|false|yes|no|y|n", re.IGNORECASE)


class GroupNames:
    """Calling it turns “2 & under-40” into “SEX 2 & AGEP under-40”, and leaves “Female”."""

    def __init__(self, sensitive: Sequence[str], groups: Iterable[str]) -> None:
        self.columns = columns = [split_cuts(spec)[0] for spec in sensitive]
        values = {name: VALUE.findall(name) if columns[1:] else [name] for name in groups}
        values = {name: own for name, own in values.items() if len(own) == len(columns)}
        leads = [
            f"{column} " if any(_CODE.fullmatch(own[at]) for own in values.values()) else ""
            for at, column in enumerate(columns)
        ]
        self._shown = {name: AND.join(map(str.__add__, leads, own)) for name, own in values.items()}

    def __call__(self, group: str) -> str:
        return self._shown.get(group, group)

    def quoted(self, group: str) -> str:
        return quoted(self(group))
