"""`local`, the baseline of training alone."""

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.errors import InputError
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = pytest.mark.slow
SETTINGS = ROLES | {"site": "city", "rounds": 15}


def contrary():
    """Oslo hires whom the others refuse, and Alta hires no one."""
    rows = applicants(1500)
    turned = rows["hired"].map({"yes": "no", "no": "yes"})
    rows["hired"] = turned.where(rows["city"] == "Oslo", rows["hired"])
    return pd.concat([rows, applicants(30, 1).assign(city="Alta", hired="no")])


def test_each_site_learns_from_its_own_rows_alone():
    rows = contrary()
    run = fairshift.train(rows, method="local", engine="stacked", **SETTINGS)
    for site in "Bergen", "Oslo":
        own = fairshift.load(run.folder / "sites" / site)
        assert own.metrics["test"]["accuracy"] == run.metrics["sites"][site]["accuracy"] > 0.72
        others = own.predict(rows[~rows["city"].isin([site, "Tromso", "Alta"])])
        assert (others["prediction"] == others["hired"]).mean() < 0.3
    assert "that of Oslo" in " ".join(run.metrics["warnings"])


def test_a_comparison_has_a_row_for_each_site(tmp_path):
    rows = contrary()
    result = fairshift.compare(rows, methods=["local", "fedavg"], seeds=1, jobs=1, **SETTINGS)
    alone, joined = (
        fairshift.train(rows, method=method, engine="stacked", **SETTINGS).metrics["sites"]
        for method in ("local", "fedavg")
    )
    assert [own["rows"] for own in alone.values()] == [own["rows"] for own in joined.values()]
    table = (result.folder / "tables.md").read_text().partition("gains by joining")[2]
    for site, own in alone.items():
        gain = joined[site]["accuracy"] - own["accuracy"]
        assert f"| {site} | {own['accuracy']:.3f} | {gain:.3f} |" in table
    assert np.mean([joined[site]["accuracy"] - alone[site]["accuracy"] for site in alone]) < 0


@pytest.mark.parametrize("asked", [{"secure": True}, {"hold_out": "Oslo"}, {"budget": "dp=0.1"}])
def test_it_refuses_what_needs_a_federation(asked):
    with pytest.raises(InputError, match="local"):
        fairshift.train(applicants(), method="local", site="city", **ROLES, **QUICK, **asked)
