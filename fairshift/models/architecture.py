"""All that is needed to build a model again."""

from collections.abc import Sequence
from typing import Self

from fairshift.encoding.backbone import feature_columns
from fairshift.encoding.inputs import Encoding
from fairshift.encoding.shared import SharedEncoding
from fairshift.packing import Record
from fairshift.plan import Plan
from fairshift.settings import Settings


class Architecture(Record):
    kind: str
    hidden: list[int]
    encoder: str | None
    numbers: int
    slots: int
    """Rows of the category table. Fits share the largest count, so that they can be stacked."""
    image_size: int | None
    precision: str
    estimated_groups: int = 0
    """How many groups a second network tells apart, if there is one."""
    shrunk: bool = False
    knots: int = 0
    """The most that any number has, in any fold."""
    columns: float = 1
    """How many inputs of variance 1 a row amounts to. The more, the tighter their prior."""

    @classmethod
    def of(cls, settings: Settings, encodings: Sequence[Encoding]) -> Self:
        return cls(
            kind="additive" if settings.epsilon else settings.model,
            hidden=list(settings.hidden),
            encoder=settings.encoder,
            numbers=encodings[0].numbers,
            slots=max(encoding.slots for encoding in encodings),
            image_size=settings.image_size if settings.pixels else None,
            precision=settings.precision,
            shrunk=settings.shrunk,
            knots=max((len(one.knots) for own in encodings for one in own.numeric), default=0),
            columns=feature_columns(settings)
            if settings.backbone
            else max(len(encodings[0].names), 1),
        )

    @classmethod
    def for_run(cls, plan: Plan, shared_encoding: SharedEncoding) -> Self:
        shape = cls.of(plan.settings, shared_encoding.encodings)
        shape.estimated_groups = len(shared_encoding.groups) * plan.estimates_group
        return shape

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one row, with its categories written out as 0 and 1."""
        size = self.image_size
        return (1, size, size) if size else (self.numbers + self.slots,)
