"""What drives the model, arranged for the page."""

from dataclasses import dataclass
from typing import NamedTuple

from fairshift.explaining.drivers import Driver, EffectLevel
from fairshift.report.charts import Axis, Chart, Point, Series

MOST_LISTED, MOST_DRAWN = 12, 6
TELLING = 0.1
"""A weaker association with the groups is not named."""


class Effect(NamedTuple):
    name: str
    chart: Chart | None
    """Of a number."""
    named: list[EffectLevel]
    """Categories, blanks and sentinels, from the highest score."""


@dataclass(frozen=True)
class DriversReport:
    inputs: list[Driver]

    @property
    def telling(self) -> list[Driver]:
        found = [one for one in self.inputs if one.beyond_chance and (one.reveals or 0) >= TELLING]
        return sorted(found, key=lambda one: -(one.reveals or 0))[:3]

    @property
    def listed(self) -> list[Driver]:
        """The most important, and any other that is named as telling."""
        telling = self.telling
        return [one for at, one in enumerate(self.inputs) if at < MOST_LISTED or one in telling]

    @property
    def importance_axis(self) -> Axis:
        return Axis.covering([0, self.inputs[0].importance])

    @property
    def score_axis(self) -> Axis:
        """One for all the effects, so that a small one looks small."""
        drawn = self.inputs[:MOST_DRAWN]
        return Axis.covering([0, *(level.score for one in drawn for level in one.effect)])

    @property
    def effects(self) -> list[Effect]:
        return [self._effect(one.name, one.effect) for one in self.inputs[:MOST_DRAWN]]

    def _effect(self, name: str, levels: list[EffectLevel]) -> Effect:
        named = [one for one in levels if isinstance(one.value, str)]
        points = [Point(one.value, one.score) for one in levels if not isinstance(one.value, str)]
        series, scale = [Series("", points)], self.score_axis.ticks
        chart = Chart(name, name, "Mean score", series, y_includes=scale) if points else None
        return Effect(name, chart, sorted(named, key=lambda one: -one.score))
