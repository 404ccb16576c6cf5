"""A comparison says where more than the method differs, and its advice removes that."""

import html
import json
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support.tables import ROLE_FLAGS

pytestmark = pytest.mark.sweep
OWN = """import fairshift
class Same(fairshift.FedAvg):
    def advance(self, *arguments):
        return super().advance(*arguments)
"""


@pytest.fixture
def compare(cli, table, monkeypatch):
    Path("stepping.py").write_text(OWN)
    monkeypatch.syspath_prepend(Path.cwd())

    def run(methods, out, *flags):
        how = "--seeds", 1, "--jobs", 1, "--clients", 2, "--out", out
        result = cli("compare", table, *ROLE_FLAGS, "--methods", methods, *how, *flags)
        assert result.status == 0, result.err
        return " ".join(result.out.split())

    yield run
    sys.modules.pop("stepping", None)


def differing(out):
    one, other = (json.loads(path.read_text())["settings"] for path in Path(out).glob("records/*"))
    return {key for key in one.keys() & other.keys() if one[key] != other[key]} - {"method"}


def advice(out):
    (warning,) = (one for one in warnings(out) if "level" in one)
    return shlex.split(warning[warning.index("--set") :])


def warnings(out):
    return json.loads(Path(out, "summary.json").read_text())["warnings"]


def test_a_subclass_that_changes_nothing_is_levelled_to_the_same_figures(compare):
    said = compare("fedavg,stepping:Same", "first")
    page = html.unescape(re.sub("<[^>]+>", "", Path("first/report.html").read_text()))
    assert {"rounds", "bins", "server_optimizer"} <= differing("first")
    for text in (said, page):
        assert "rounds is 60 for fedavg, " in text
        assert all(f"{key} is " in text for key in differing("first"))
        assert shlex.join(advice("first")) in text

    assert "level" not in compare("fedavg,stepping:Same", "second", *advice("first"))
    assert differing("second") == set()
    assert pd.read_csv("second/results.csv")["auroc"].nunique() == 1


def test_a_setting_that_one_of_two_methods_has_no_use_for_is_no_difference(compare):
    flags = "--rounds", 2, "--set", "epochs=1"
    said = compare("fedavg,erm", "first", *flags)
    assert "learning_rate is " in said
    assert "local_steps" in differing("first")
    assert "local_steps" not in said
    assert "level" not in compare("fedavg,erm", "second", *flags, *advice("first"))
