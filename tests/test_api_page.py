"""docs/api.md is current and complete, and its defaults are those that a run gets."""

import re

import pytest
import yaml

import fairshift
from fairshift import flower
from fairshift.methods import REGISTERED, find_method
from tests.support.tables import ROLES
from tools import docstrings, pages

PAGE = (pages.DOCS / "api.md").read_text(encoding="utf-8")


def defaults_under(heading):
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", section, re.M)
    return {key: None if text == "None" else yaml.safe_load(text) for key, text in rows}


def test_the_page_is_current():
    is_current = pages.text_of("api") == PAGE
    assert is_current, f"docs/api.md is stale. Run `{pages.command('api')}`, and commit it."


def test_every_public_name_and_method_has_a_heading():
    headings = re.findall(r"^### (?:class |Method )?`?([\w.-]+)", PAGE, re.M)
    names = [*fairshift.__all__, *(f"flower.{name}" for name in flower.__all__), *REGISTERED]
    assert set(names) - set(headings) == set()


@pytest.mark.parametrize("method", REGISTERED)
def test_a_method_lists_its_settings_or_the_class_that_has_them(method):
    section = PAGE.split(f"### Method `{method}`\n")[1].split("\n#")[0]
    listed = defaults_under(f"Method `{method}`").keys()
    for base in re.findall(r"takes the settings of \[`(\w+)`", section):
        listed |= defaults_under(f"class {base}").keys()
    assert listed == find_method(method).model_fields.keys()


@pytest.mark.slow
def test_the_defaults_are_those_that_a_run_stores(table, no_report):
    given = ROLES | {"data": table, "engine": "stacked"}
    stored = fairshift.train(**given).settings
    listed = defaults_under("General settings") | defaults_under("class WfdsPenalty")
    listed |= defaults_under("Method `wfds`")
    listed["delta"] = float(listed["delta"])  # YAML takes 1e-06 for text.
    assert listed.keys() == stored.keys()
    for key in stored.keys() - given.keys():
        assert listed[key] == (None if stored[key] == [] else stored[key]), key


def test_a_docstring_becomes_markdown_with_no_accidental_markup():
    doc = (
        "Adds |a * b| <= 1; see docs/data.md and --hold-out.\n\n"
        "    a = b\n\n"
        "Args:\n    a, b: Two `x * y`: one\n        and another.\n    **rest: More."
    )
    assert docstrings.markdown(doc) == [
        r"Adds \|a \* b\| &lt;= 1; see [data.md](data.md) and `--hold-out`.",
        "```text\na = b\n```",
        "| Argument | Meaning |\n| --- | --- |\n"
        "| `a`, `b` | Two `x * y`: one and another. |\n| `**rest` | More. |",
    ]
