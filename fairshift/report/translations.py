"""What FATDM's translators did: charts for a table, and a picture for images."""

import base64
from pathlib import Path
from typing import NamedTuple

from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.runs.folder import TRANSLATED_IMAGES, TRANSLATIONS
from fairshift.storage import read_json

TITLES = "Translated within a label", "Translated within a label and group"
AXES = "An input's mean at the target", "Its mean in the rows sent there"


class Translations(NamedTuple):
    charts: list[Chart]
    picture: str
    """A PNG, in base 64."""
    sites: list[list[str]] | None
    """Those of each strip of the picture."""


def describe(folder: Path) -> Translations | None:
    """A folder of format 1 has only the picture, for tables too, with its captions drawn in."""
    stored = read_json(folder / TRANSLATIONS) if (folder / TRANSLATIONS).exists() else {}
    path = folder / TRANSLATED_IMAGES
    picture = base64.b64encode(path.read_bytes()).decode() if path.exists() else ""
    charts = [_chart(*own) for own in zip(TITLES, stored.get("means", ()), strict=False) if own[1]]
    return Translations(charts, picture, stored.get("sites")) if charts or picture else None


def _chart(title: str, means: list[list[float]]) -> Chart:
    before = Series("before", [Point(x, y) for x, y, _ in means], style=5, joined=False)
    after = Series("translated", [Point(x, y) for x, _, y in means], joined=False)
    scale = min(map(min, means)), max(map(max, means))
    return Chart(title, *AXES, [before, after], [Guide("matched")], scale, scale, height=300)
