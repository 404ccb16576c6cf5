"""The data sets that run by name, and the settings that suit each."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Preset:
    summary: str
    credit: str
    reader: str
    """Import path of a function that returns the rows, so that listing presets stays quick."""
    settings: dict[str, object]
    tuned: dict[str, dict[str, object]] = field(default_factory=dict)
    """Further settings for a family of methods, or for one method."""
    plain: dict[str, dict[str, object]] = field(default_factory=dict)
    """The same, for the model of `bins=0` and `server_optimizer=average` alone."""

    def settings_for(self, method: str, family: str) -> dict[str, object]:
        return self.settings | self.tuned.get(family, {}) | self.tuned.get(method, {})

    def plain_for(self, method: str, family: str) -> dict[str, object]:
        return self.plain.get(family, {}) | self.plain.get(method, {})

    def read(self) -> "pd.DataFrame":
        return pkgutil.resolve_name(self.reader)()


PRESETS = {
    "adult": Preset(
        summary="48,842 US census records of 1994; income above $50,000, by sex. Embedded.",
        credit="Becker and Kohavi, 1996, UCI Machine Learning Repository. CC BY 4.0.",
        reader="fairshift.datasets.adult:read",
        settings={
            "label": "income",
            "positive": ">50K",
            "sensitive": "sex",
            "criterion": "dp",
            "partition": "dirichlet:0.5",
        },
        tuned={"published wfds": {"smoothing": 0.3, "smoothing_layer": "logit"}},
    ),
    "compas": Preset(
        summary="6,167 Florida defendants; a new offence within two years, by sex. Fetched.",
        credit='Angwin, Larson, Mattu and Kirchner, "Machine Bias", ProPublica, 2016.',
        reader="fairshift.datasets.compas:read",
        settings={
            "label": "two_year_recid",
            "positive": "1",
            "sensitive": "sex",
            "use_sensitive": True,
            "criterion": "eo",
            "class_weight": "balanced",
            "min_category_count": 1,
        },
        plain={
            "federated": {"rounds": 20, "learning_rate": 0.3},
            "constrained": {"rounds": 40, "learning_rate": 0.5},
        },
        tuned={
            "published wfds": {
                "batches": "even_cells",
                "fairness_weight": 0.1,
                "smoothing": 0.7,
                "smoothing_layer": "logit",
            },
        },
    ),
    "digits": Preset(
        summary="1,797 handwritten digits, rotated into sites; a made-up attribute. Bundled.",
        credit="Alpaydin and Kaynak, 1998, UCI Machine Learning Repository. CC BY 4.0.",
        reader="fairshift.datasets.digits:read",
        settings={
            "image": "path",
            "image_size": 32,
            "label": "five_or_more",
            "positive": "1",
            "sensitive": "ink",
            "criterion": "eo",
            "rotate": [0, 15, 30, 45],
        },
        tuned={"federated": {"rounds": 15}},
    ),
}


_other_cache: ContextVar[Path | None] = ContextVar("cache", default=None)


@contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    """For a block that must leave nothing in the user's cache."""
    token = _other_cache.set(folder)
    try:
        yield
    finally:
        _other_cache.reset(token)


def cache_folder() -> Path:
    return _other_cache.get() or Path(
        os.environ.get("FAIRSHIFT_DATA") or platformdirs.user_cache_dir("fairshift")
    )
