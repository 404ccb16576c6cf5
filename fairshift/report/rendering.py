"""Fills the templates. Every value is escaped, so that users' text stays text."""

import re
import sys
from functools import cache
from pathlib import Path

import jinja2
import yaml

from fairshift.errors import listing
from fairshift.metrics.compute import SMALL_CELL
from fairshift.report import charts, gaps, wording

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CODE = re.compile(r"`((?:fairshift|predict)[\w -]*)`|(?<!\S)(--[a-z]+(?:-[a-z]+)*)")
"""A command in backticks, or a flag."""


def render(template: str, **values: object) -> str:
    return _NOT_IN_XML.sub("\ufffd", _environment().get_template(template).render(values))


@cache
def _environment() -> jinja2.Environment:
    # Flower runs a copy of the package that holds only .py files, so look past that copy too.
    roots = Path(__file__).parents[2], *map(Path, sys.path)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([root / "fairshift/report/templates" for root in roots]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "wording": wording,
        "small_cell": SMALL_CELL,
        "rests_on_few_rows": gaps.rests_on_few_rows,
    }
    environment.filters |= {
        "number": wording.number,
        "span": wording.span,
        "counted": wording.counted,
        "quoted": wording.quoted,
        "capitalized": wording.capitalized,
        "percent": wording.percent,
        "several": wording.several,
        "listing": listing,
        "with_code": _with_code,
        "exactly": wording.exactly,
        "thousands": "{:,}".format,
        "text_width": charts.text_width,
        "yaml": _as_yaml,
    }
    return environment


def _with_code(text: str) -> list[tuple[str, str]]:
    """Each stretch of plain text, with the command or the flag that follows it."""
    pieces = [*_CODE.split(text), "", ""]
    return [(pieces[at], pieces[at + 1] or pieces[at + 2]) for at in range(0, len(pieces), 3)]


def _as_yaml(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
