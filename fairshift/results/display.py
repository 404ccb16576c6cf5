"""Results as DataFrames, and those as a notebook shows them."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd
from pydantic import BaseModel

from fairshift.metrics.values import Estimates
from fairshift.results.results import Results

MOST_ROWS = 30


class _Verdict(BaseModel):
    summary: str


class _Worded(BaseModel):
    budget: _Verdict | None = None
    warnings: list[str]


def tables_of(results: Results) -> dict[str, pd.DataFrame]:
    """An undefined metric is NaN. One that nothing in a table has is left out."""
    test = results.test
    values = _metrics(test)
    del values["rows"]
    overall = pd.DataFrame(
        [(value, *test.intervals.get(name, (None, None))) for name, value in values.items()],
        pd.Index(list(values), name="metric"),
        ["value", "low", "high"],
        float,
    )
    tables = {
        "overall": overall,
        "groups": _side_by_side(test.groups, "group"),
        "sites": _side_by_side(results.sites, "site"),
    }
    if results.drivers:
        inputs = [one.model_dump(exclude={"effect"}) for one in results.drivers.inputs]
        tables["drivers"] = pd.DataFrame(inputs).set_index("name").rename_axis("input")
    return tables


def results_as_html(title: str, results: Results, stored: Mapping[str, object]) -> str:
    """The verdict and the warnings are the sentences of `stored`, the content of metrics.json."""
    worded = _Worded.model_validate(stored)
    verdict = [worded.budget.summary] if worded.budget else []
    sentences = dict.fromkeys([*verdict, *worded.warnings])
    tables = tables_of(results)
    return as_html(title, sentences, {name: tables[name] for name in ("overall", "groups")})


def as_html(title: str, sentences: Iterable[str], tables: Mapping[str, pd.DataFrame]) -> str:
    """Users' text is escaped, and the classes keep a notebook from reading a $ as mathematics."""
    parts = [f"<h4>{escape(title)}</h4>", *(f"<p>{escape(one)}</p>" for one in sentences)]
    for name, table in tables.items():
        shown = table.to_html(float_format="{:.3f}".format, na_rep="", max_rows=MOST_ROWS)
        parts += [f"<h5>{escape(name)}</h5>", shown]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _metrics(estimates: Estimates) -> dict[str, float]:
    return {name: value for name, value in estimates if type(value) in (int, float)}


def _side_by_side(each: Mapping[str, Estimates], what: str) -> pd.DataFrame:
    return pd.DataFrame(list(map(_metrics, each.values())), pd.Index(list(each), name=what))
