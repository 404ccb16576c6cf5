import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift import InputError, limits
from tests.support.reading import understand
from tests.support.tables import ROLES, applicants


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    table = page.partition("\n## ")[0]
    stated = [int(figure.replace(",", "")) for figure in re.findall(r"\| ([\d,]+) \| ", table)]
    enforced = [value for name, value in vars(limits).items() if name.isupper()]
    assert sorted(stated) == sorted(enforced)


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [(limits.COLUMNS, 1, "columns"), (0, limits.ROWS, "rows"), (1000, 300_000, "cells")],
)
def test_a_text_file_past_a_limit_is_refused_before_a_row_is_parsed(columns, rows, message):
    header = ",".join(["hired", "sex", *map(str, range(columns))])
    Path("a.csv.gz").write_bytes(gzip.compress((header + "\nx" * (rows + 2)).encode(), 1))
    with pytest.raises(InputError, match=f"{message} are more than the limit"):
        understand("a.csv.gz")


@pytest.mark.parametrize(
    ("limit", "allowed", "settings"),
    [
        ("ROWS", 600, {}),
        ("CELLS", 3600, {}),
        ("CATEGORIES", 8, {}),
        ("GROUPS", 6, {"sensitive": ["sex", "city"]}),
        ("SITES", 3, {"site": "city"}),
        ("SITE_GROUPS", 6, {"site": "city"}),
    ],
)
def test_a_limit_itself_is_allowed_and_one_more_is_not(
    monkeypatch, table, limit, allowed, settings
):
    monkeypatch.setattr(limits, limit, allowed)
    halves = {"a": applicants()[:300], "b": applicants()[300:]}
    for data in (table, halves):
        assert len(understand(data, **settings).rows.cells) == 600
    monkeypatch.setattr(limits, limit, allowed - 1)
    for data in (table, halves):
        with pytest.raises(InputError, match=f"more than the limit of {allowed - 1:,}"):
            understand(data, **settings)


@pytest.mark.parametrize(
    ("roles", "message"),
    [({"sensitive": "amount"}, "groups in 'amount'.*cut points"), ({"site": "amount"}, "sites")],
)
def test_a_measurement_named_as_groups_or_sites_is_refused(roles, message):
    amounts = np.arange(limits.SITES + 1)
    rows = pd.DataFrame({"amount": amounts, "hired": "yes", "sex": "f", "risk": 0.5})
    with pytest.raises(InputError, match=message):
        fairshift.audit(rows, **ROLES | roles, score="risk")
