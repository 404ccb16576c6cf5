"""Codes come back as they were written, and names never collide."""

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift import InputError
from tests.support.reading import sites_of, understand
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants(240).drop(columns="city")
pytestmark = pytest.mark.usefixtures("no_report")


def saved(name="a.csv", **columns):
    """Each column's values repeat down the rows."""
    repeated = {column: (values * 240)[:240] for column, values in columns.items()}
    ROWS.assign(**repeated).to_csv(name, index=False)
    return name


def test_sites_groups_and_labels_keep_their_spelling():
    file = saved(zip=["02134", "2134", "10001"], sex=["01"] * 7 + ["+2"] * 6, hired=["01", "02"])
    run = fairshift.train(file, **ROLES | QUICK | {"positive": 1}, site="zip", hold_out="02134")
    assert run.metrics["held_out"] == ["02134"]
    assert list(run.metrics["test"]["groups"]) == ["+2", "01"]
    assert [site.name for site in sites_of(file, site="zip", positive=1)] == [
        "02134",
        "10001",
        "2134",
    ]
    assert set(run.predict(file, threshold=0)["prediction"]) == {"01"}
    assert set(run.predict(pd.read_csv(file), threshold=0)["prediction"]) == {1}


@pytest.mark.parametrize(
    ("codes", "declared"),
    [
        (["250.1", "250.10"], True),
        (["428", "428.0"], True),
        (["007", "7"], True),
        (["1e2", "100"], True),
        (["5%", "0.05"], True),
        (["2-", "-2"], True),
        (["1,2", "1.2", "1,200", "1200"], True),
        (["250.1", "250.10", "e880", "v57", "v58"], False),
    ],
)
def test_codes_that_differ_in_one_file_stay_apart(codes, declared):
    read = understand(saved(code=codes), categorical=["code"] * declared)
    assert read.encoding.categorical[0].categories == sorted(codes)
    assert len(np.unique(read.rows.features.codes[:, 0])) == len(codes)


def test_a_comma_in_a_code_is_a_decimal_mark_only_where_it_is_one_in_the_file():
    assert understand(saved(sex=["1", "2", "1,2"])).groups == ["1", "1,2", "2"]
    for separator in ",;":
        ROWS.assign(sex=[1, 2, 1.2] * 80).to_csv("b.csv", sep=separator, decimal=",", index=False)
        assert understand("b.csv").groups == ["1", "1.2", "2"]


def test_files_in_different_currencies_are_pointed_out(caplog):
    understand([saved(pay=["5 kr", "7 kr"]), saved("b.csv", pay=["US $5", "US $7"])])
    assert caplog.messages[0].startswith("'pay' is in KR in a, US$ in b.")


def test_a_code_scores_alike_alone_and_after_another_program_dropped_its_zeros():
    file = saved(code=["250.1", "250.10", "007"])
    run = fairshift.train(file, **ROLES | QUICK, categorical="code")
    rows = pd.read_csv(file, dtype=str)[:3].assign(skill=0, years=12, degree="none")
    scores = run.predict(rows)["score"]
    assert scores.nunique() == 3
    assert run.predict(rows[1:2])["score"].item() == pytest.approx(scores[1])
    assert run.predict(rows[2:].assign(code=7))["score"].item() == pytest.approx(scores[2])


def test_files_may_each_spell_a_code_in_their_own_way():
    files = [
        saved("a.csv", code=["01", "02"], sex=["1", "2"]),
        saved("b.csv", code=["1.0", "2.0"], sex=["1.0", "2.0"]),
    ]
    read = understand(files, categorical="code")
    assert (read.encoding.categorical[0].categories, read.groups) == (["1", "2"], ["1", "2"])


def test_diagnosis_codes_that_are_mostly_numbers_are_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"--categorical code.*'V57'"):
        understand(saved(code=["250.01", "428", "V57"]))


def test_two_groups_never_share_a_name(caplog):
    file = saved(unit=["R & D", "R", "R&D"], team=["x", "D & x", "x"])
    roles = ROLES | {"sensitive": ["unit", "team"]}
    run = fairshift.train(file, **roles | QUICK, method="thresholds", budget="dp=0.1")
    assert set(run.metrics["test"]["groups"]) == {'"R & D" & x', 'R & "D & x"', "R&D & x"}
    run.predict(pd.read_csv(file)[1:2])
    assert "unknown" not in caplog.text
    read = understand(saved(sex=["(rare groups)", "R & D"]))
    assert read.groups == ['"(rare groups)"', "R & D"]


def test_a_colon_in_a_columns_name_is_no_cut_point():
    rows = ROWS.rename(columns={"hired": "skill:1", "sex": "q:2"})
    read = understand(rows, label="skill:1", sensitive="q:2")
    assert (read.groups, read.encoding.names) == (["f", "m"], ["skill", "years", "degree"])


def test_the_first_reader_reads_as_the_release_that_wrote_format_1():
    file = saved(
        zip=["02134", "10001"],
        code=["250.1", "250.10", "$7"],
        fee=["kr 5", "kr 7"],
        unit=["R & D", "01", "1"],
    )
    settings = {"site": "zip", "categorical": "code", "sensitive": ["unit", "sex"]}
    read = understand(file, **settings, reader_version=1)
    assert [site.name for site in sites_of(file, **settings, reader_version=1)] == ["10001", "2134"]
    assert read.groups == ["1 & f", "1 & m", "R & D & f", "R & D & m"]
    assert read.fingerprint == "44b9373b4600b066"
