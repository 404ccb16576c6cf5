"""Scales that end on round numbers, and where a chart's parts go. chart.svg draws them."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#222222", "#e69f00", "#56b4e9", "#882255"
"""Okabe and Ito's colours for colour-blind readers, with Tol's wine in place of their yellow."""
SHAPES = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "M-3.5-3.5h7v7h-7z",
    "M0-5l4.6 8.5h-9.2z",
    "M0-5l5 5-5 5-5-5z",
    "M0 5l4.6-8.5h-9.2z",
    "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
    "M5 0l-8.5 4.6v-9.2z",
)
"""One fewer than the colours, so that no pairing repeats among the first 56 series."""
MOST_LABELS = 16
LETTER_WIDTH, LINE_HEIGHT = 6.6, 12
MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def covering(cls, values: Iterable[float], *, whole: bool = False) -> Self:
        """`whole` keeps the ticks of a count on whole numbers."""
        values = list(values) or [0]
        low, high = min(values), max(values)
        if math.isclose(low, high, abs_tol=1e-6):
            margin = 1 if whole or abs(low) < 1e-6 else abs(low) / 20
            low, high = (max(low - margin, 0) if low >= 0 else low - margin), high + margin
        least = max((high - low) / MOST_STEPS, whole)
        power = 10 ** math.floor(math.log10(least))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= least * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(at * step, 12) for at in range(first, last + 1)])

    def share(self, value: float) -> float:
        """0 at the first tick and 1 at the last. What lies beyond them is drawn at the edge."""
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def label(self, tick: float) -> str:
        decimals = max(0, -math.floor(math.log10(self.ticks[1] - self.ticks[0]) + 1e-6))
        return f"{tick:,.{decimals}f}"


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    x_spread: float = 0
    y_spread: float = 0
    hollow: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    style: int = 0
    joined: bool = True
    marked: bool = True
    dashed: bool = False

    @property
    def colour(self) -> str:
        return COLOURS[self.style % len(COLOURS)]

    @property
    def shape(self) -> str:
        return SHAPES[self.style % len(SHAPES)]


class Guide(NamedTuple):
    """A reference line: upright at `x`, level at `y`, or the diagonal if neither is given."""

    name: str
    x: float | None = None
    y: float | None = None


class Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Rectangle") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    guides: Sequence[Guide] = ()
    x_includes: Sequence[float] = ()
    y_includes: Sequence[float] = ()
    x_counts: bool = False
    labelled: bool = False
    """Whether points' labels are written beside them, as well as shown on hovering."""
    hollow_means: str = ""
    width: int = 330
    height: int = 240

    @cached_property
    def points(self) -> list[Point]:
        return [point for series in self.series for point in series.points]

    @cached_property
    def x(self) -> Axis:
        ends = [end for one in self.points for end in _reach(one.x, one.x_spread)]
        ends += [guide.x for guide in self.guides if guide.x is not None]
        return Axis.covering([*ends, *self.x_includes], whole=self.x_counts)

    @cached_property
    def y(self) -> Axis:
        ends = [end for one in self.points for end in _reach(one.y, one.y_spread)]
        ends += [guide.y for guide in self.guides if guide.y is not None]
        return Axis.covering([*ends, *self.y_includes])

    @cached_property
    def plot(self) -> Rectangle:
        ticks = max(text_width(self.y.label(tick)) for tick in self.y.ticks)
        overhang = max(18, text_width(self.x.label(self.x.ticks[-1])) * 0.6)
        return Rectangle(round(28 + ticks), 10, round(self.width - overhang), self.height - 40)

    @property
    def labelled_ticks(self) -> list[float]:
        """Along x. Long numbers leave room for only some."""
        room = (self.plot.right - self.plot.left) / (len(self.x.ticks) - 1)
        widest = max(text_width(self.x.label(tick)) for tick in self.x.ticks)
        return self.x.ticks[:: math.ceil(1.15 * widest / room)]

    @property
    def legend(self) -> list[Series]:
        return list({series.name: series for series in self.series if series.name}.values())

    @property
    def has_hollow(self) -> bool:
        return any(point.hollow for point in self.points)

    def across(self, x: float) -> float:
        return round(self.plot.left + self.x.share(x) * (self.plot.right - self.plot.left), 1)

    def down(self, y: float) -> float:
        return round(self.plot.bottom - self.y.share(y) * (self.plot.bottom - self.plot.top), 1)

    def line(self, series: Series) -> str:
        """Hollow points are in doubt, so the line passes them by."""
        solid = (point for point in series.points if not point.hollow)
        return " ".join(f"{self.across(point.x):g},{self.down(point.y):g}" for point in solid)

    def placed_labels(self) -> Iterator[tuple[str, Rectangle]]:
        """Each label at a free corner of its point. One with no room is left to hovering."""
        taken = list(self._inked())
        # In a crowded chart, the first series shows which way the setting runs.
        for point in self.points if len(self.points) <= MOST_LABELS else self.series[0].points:
            x, y = self.across(point.x), self.down(point.y)
            width = text_width(point.label) * 0.85
            for box in (
                Rectangle(left, top, left + width, top + LINE_HEIGHT)
                for top in (y - 3 - LINE_HEIGHT, y + 3)
                for left in (x + 6, x - 6 - width)
            ):
                inside = self.plot.left <= box.left and box.right <= self.width
                inside &= box.top >= 0 and box.bottom <= self.plot.bottom
                if point.label and inside and not any(map(box.overlaps, taken)):
                    taken.append(box)
                    yield point.label, box
                    break

    def _inked(self) -> Iterator[Rectangle]:
        """The marks, and dots along the lines between them."""
        for point in self.points:
            x, y = self.across(point.x), self.down(point.y)
            yield Rectangle(x - 5, y - 5, x + 5, y + 5)
        for series in self.series:
            for one, other in pairwise(point for point in series.points if not point.hollow):
                for share in (step / 8 for step in range(1, 8)):
                    x = self.across(one.x + share * (other.x - one.x))
                    y = self.down(one.y + share * (other.y - one.y))
                    yield Rectangle(x, y, x, y)


def text_width(text: str) -> float:
    """An estimate, since the reader's fonts are unknown."""
    return LETTER_WIDTH * sum(1 + (unicodedata.east_asian_width(one) in "WF") for one in text)


def _reach(value: float, spread: float) -> tuple[float, float]:
    """A spread does not stretch the axis of a figure that cannot be negative below 0."""
    return max(value - spread, min(value, 0)), value + spread
