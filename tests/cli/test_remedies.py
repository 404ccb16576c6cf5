"""What a message tells a user to type is copied from it, split by a shell, and run."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import yaml

import fairshift
from fairshift.encoding.shared import agree
from fairshift.encoding.statistics import site_statistics
from fairshift.errors import one_line
from fairshift.plan import resolve
from fairshift.sites.loading import load_own_site
from tests.support.reading import sites_of
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
AWKWARD = [
    "Rate Spread",
    'it\'s "so"',
    "$HOME",
    "a=b",
    "t:10",
    "-x",
    "a,b",
    "[x] (y)*",
    "größe 年",
    "{x}\\n;",
]
PEOPLE = applicants(300).drop(columns="city")
FAST = ["--engine", "stacked", "--rounds", "2"]
command_of = cache(typer.main.get_command)
HARDEST = 'it\'s "so"', "a=b", "t:10"
awkward = pytest.mark.parametrize(
    "name",
    [name if name in HARDEST else pytest.param(name, marks=pytest.mark.slow) for name in AWKWARD],
)


def offers(text, flag):
    """Each use of the flag with the word after it, as a shell reads what a user would copy."""
    word = r"""(?:'[^']*'|"[^"]*"|\S)+"""
    copied = dict.fromkeys(re.findall(rf"(?<!\S){flag} {word}", text))
    script = "".join(f"printf '%s\\0' {one}; echo\n" for one in copied)
    lines = subprocess.run(["sh"], input=script, capture_output=True, encoding="utf-8", check=True)
    return [line.split("\0")[:-1] for line in lines.stdout.splitlines()]


def every(text, flag):
    return [word for words in offers(text, flag) for word in words]


def filled_in(text):
    """The offers of --missing that name a value, and are no pattern."""
    named = [one for one in offers(text, "--missing") if not one[1].endswith("=VALUE")]
    return [word for words in named for word in words]


def saved(rows, name="rows.csv"):
    rows.to_csv(name, index=False)
    return name


def with_strays(names, rows=PEOPLE, stray=None):
    """Columns of numbers, each with a word in a row of its own. By default it is its name."""
    random, added = np.random.default_rng(0), {}
    for at, name in enumerate(names):
        added[name] = random.integers(5, size=len(rows)).astype(object)
        added[name][at] = stray or name
    return pd.concat([rows, pd.DataFrame(added, index=rows.index)], axis="columns")


def reading(result, name):
    """What --check says of a column."""
    assert result.status == 0, result.err
    return re.search(rf"^{re.escape(name)}  +(.*?) *$", result.out, re.M)[1]


def metrics_of(result):
    assert result.status == 0, result.err
    return json.loads(Path("out/metrics.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def _quick(no_report, monkeypatch):
    """Typer would build every command again for each of several hundred calls."""
    monkeypatch.setattr(typer.main, "get_command", command_of)


@pytest.fixture
def check(cli):
    return lambda *words: cli("train", *words, "--check")


@pytest.mark.parametrize("sites", [[], ["--clients", "10"], ["--secure"], ["--folds", "3"]])
def test_all_mixed_columns_are_named_at_once_and_each_remedy_works(check, sites):
    command = [saved(with_strays(AWKWARD)), *ROLE_FLAGS, *sites]
    refusal = check(*command)
    assert (refusal.status, refusal.err.count("should hold numbers")) == (2, len(AWKWARD))
    patterns = [one for one in offers(refusal.err, "--missing") if one[1].endswith("=VALUE")]
    assert patterns == [["--missing", f"{name}=VALUE"] for name in AWKWARD]
    for flags, expected in (
        (filled_in(refusal.err), "number"),
        (every(refusal.err, "--categorical"), "5 categories"),
        (every(refusal.err, "--drop"), "left out: --drop"),
    ):
        mended = check(*command, *flags)
        assert all(reading(mended, name).startswith(expected) for name in AWKWARD)


def test_training_refuses_them_at_once_too(cli):
    refusal = cli("train", saved(with_strays("abc")), *ROLE_FLAGS, *FAST)
    assert every(refusal.err, "--drop")[1::2] == ["a", "b", "c"]


def test_a_deployed_site_names_all_its_columns_and_no_value():
    path = Path(saved(with_strays(AWKWARD, stray="secret")))
    settings = resolve(ROLES | {"data": str(path)}, simulate_sites=False).settings
    with pytest.raises(fairshift.InputError, match="secret") as refusal:
        site_statistics(load_own_site(settings, "oslo", path, floor=10), 1)
    heard = one_line(refusal.value.shareable)
    assert "secret" not in heard
    assert every(heard, "--drop")[1::2] == AWKWARD


def test_predict_names_all_its_mixed_columns_and_their_remedy_works(cli):
    run = fairshift.train(with_strays(AWKWARD, stray=1), **ROLES, **QUICK)
    command = ["predict", run.folder, saved(with_strays(AWKWARD)), "--out", "decided.csv"]
    refusal = cli(*command)
    assert refusal.err.count("should hold numbers") == len(AWKWARD)
    assert cli(*command, *filled_in(refusal.err)).status == 0
    blanked = run.predict(with_strays(AWKWARD, stray=np.nan))
    assert pd.read_csv("decided.csv")["score"].to_numpy() == pytest.approx(blanked["score"])


def test_text_at_one_site_is_refused_for_all_columns(check):
    words = PEOPLE.assign(**dict.fromkeys(AWKWARD, "none given"))
    files = saved(with_strays(AWKWARD, stray=1), "a.csv"), saved(words, "b.csv")
    refusal = check(*files, *ROLE_FLAGS)
    assert refusal.err.count("holds numbers at some sites and text at b") == len(AWKWARD)
    marks = [word.replace("VALUE", "none given") for word in every(refusal.err, "--missing")]
    mended = check(*files, *ROLE_FLAGS, *marks)
    assert all(reading(mended, name).startswith("number") for name in AWKWARD)


def test_columns_that_some_sites_lack_are_dropped_as_advised(check):
    halves = AWKWARD[:5], AWKWARD[5:]
    files = [saved(with_strays(own, stray=1), f"{at}.csv") for at, own in enumerate(halves)]
    mended = check(*files, *ROLE_FLAGS, *every(check(*files, *ROLE_FLAGS).err, "--drop"))
    assert all(reading(mended, name) == "left out: --drop" for name in AWKWARD)


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (PEOPLE["hired"], "gives away the label"),
        (PEOPLE["sex"], "gives away 'sex'"),
        (np.random.default_rng(0).integers(10**8, 10**9, len(PEOPLE)), "like an identifier"),
    ],
)
def test_suspect_columns_are_dropped_as_advised(check, cells, warning):
    command = [saved(PEOPLE.assign(**dict.fromkeys(AWKWARD, cells))), *ROLE_FLAGS]
    warned = check(*command).out
    assert warned.count(warning) == len(AWKWARD)
    mended = check(*command, *every(warned, "--drop"))
    assert all(reading(mended, name) == "left out: --drop" for name in AWKWARD)
    assert warning not in mended.out


def test_far_values_are_marked_as_advised(check):
    far = PEOPLE["skill"].mask(PEOPLE.index % 10 == 0, -99999999999.5)
    command = [saved(PEOPLE.assign(**dict.fromkeys(AWKWARD, far))), *ROLE_FLAGS]
    mended = check(*command, *filled_in(check(*command).out))
    assert all("% blank" in reading(mended, name) for name in AWKWARD)
    assert "far from its other values" not in mended.out


@awkward
def test_a_group_like_a_blank_is_left_out_as_advised(check, name):
    groups = PEOPLE["sex"].mask(PEOPLE.index < 40, "not stated")
    rows = PEOPLE.drop(columns="sex").assign(**{name: groups})
    command = [saved(rows), "--label", "hired", "--sensitive", name]
    mended = check(*command, *filled_in(check(*command).out))
    assert f"40 rows were left out: '{name}' is blank." in mended.out


@awkward
def test_a_label_gets_its_values_as_advised(check, name):
    outcomes = PEOPLE["hired"].replace({"yes": name, "no": f"not {name}"})
    rows = PEOPLE.drop(columns="hired").assign(**{name: outcomes})
    command = [saved(rows), "--label", name, "--sensitive", "sex"]
    for wrong in [], ["--positive", "ja"]:
        choices = offers(check(*command, *wrong).err.partition("Found:")[2], "--positive")
        assert sorted(value for _, value in choices) == sorted(outcomes.unique())
    command += ["--positive", name]
    assert reading(check(*command), name).startswith(f"label: {name} is positive")

    refusal = check(*command, "--favourable", "ja").err.partition("label.")[2]
    assert [check(*command, *one).status for one in offers(refusal, "--favourable")] == [0, 0]

    saved(rows.assign(**{name: outcomes.mask(rows.index < 7, f"{name}?")}))
    mended = check(*command, *filled_in(check(*command).err))
    assert f"7 rows were left out: '{name}' is blank." in mended.out


@awkward
def test_a_graded_label_is_cut_as_advised(check, name):
    grades = np.arange(len(PEOPLE)) % 4 - 3
    command = [saved(PEOPLE.assign(**{name: grades})), "--sensitive", "sex"]
    (cut,) = offers(check(*command, "--label", name).err, "--label")
    assert "-1-up is positive (50.0%" in check(*command, *cut).out


@awkward
def test_weights_and_cut_columns_are_marked_as_advised(check, name):
    for stray, role in ((-9, ["--weight", name]), (name, ["--site", f"{name}:3"])):
        cells = pd.Series(PEOPLE.index % 4 + 1, dtype=object).mask(PEOPLE.index < 3, stray)
        command = [saved(PEOPLE.assign(**{name: cells})), *ROLE_FLAGS, *role]
        mended = check(*command, *filled_in(check(*command).err))
        assert re.search(f"3 rows were left out: .*'{re.escape(name)}' is blank", mended.out)


@awkward
def test_scores_are_read_as_advised(cli, name):
    scores = PEOPLE["years"].astype(object)
    command = ["audit", saved(PEOPLE.assign(**{name: scores})), *ROLE_FLAGS, "--out", "out"]
    (score,) = offers(cli(*command, "--prediction", name).err, "--score")
    unlabelled = cli("audit", "rows.csv", "--sensitive", "sex", "--prediction", name)
    assert offers(unlabelled.err, "--score") == [score] == [["--score", name]]

    assert offers(cli(*command, *score).err, "--threshold")[0] == ["--threshold", "T"]
    command += [*score, "--threshold", "12"]
    saved(PEOPLE.assign(**{name: scores.mask(PEOPLE.index < 3, name)}))
    test = metrics_of(cli(*command, *filled_in(cli(*command).err)))["test"]
    assert test["selection_rate"] == pytest.approx((scores[3:] >= 12).mean())


@awkward
def test_a_site_is_named_as_advised(cli, name):
    rows = PEOPLE.assign(risk=PEOPLE["skill"].rank(pct=True))
    rows = pd.concat([rows.assign(city=name), rows.assign(city="~", risk=rows["risk"] / 2)])
    settings = {"score": "risk", "sensitive": "sex", "site": "city", "select": 0.2}
    run = fairshift.repair(rows, **settings, each_site=True)
    own = rows[rows["city"] == name]
    command = ["predict", run.folder, saved(own.drop(columns="city")), "--out", "decided.csv"]
    assert cli(*command, *offers(cli(*command).err, "--site")[-1]).status == 0
    assert pd.read_csv("decided.csv")["prediction"].mean() == pytest.approx(0.2, abs=0.01)


def test_the_column_of_banded_sites_is_named_without_its_cut_points():
    rows = PEOPLE.assign(risk=PEOPLE["skill"].rank(pct=True))
    settings = {"score": "risk", "sensitive": "sex", "site": "years:12", "select": 0.2}
    run = fairshift.repair(rows, **settings, each_site=True)
    with pytest.raises(fairshift.InputError, match=r"add the column 'years'\."):
        run.predict(rows.drop(columns="years"))


def test_sites_that_spell_the_negative_differently_are_accepted_as_advised(check):
    spelt = [PEOPLE.replace({"hired": {"no": name}}) for name in AWKWARD]
    sites = [sites_of(rows)[0] for rows in spelt]
    per_site = {str(at): site_statistics(site, 1) for at, site in enumerate(sites)}
    with pytest.raises(fairshift.InputError) as refusal:
        agree(per_site, sites[0].source.settings, one_source=False)
    files = [saved(rows, f"{at}.csv") for at, rows in enumerate(spelt)]
    mended = check(*files, *ROLE_FLAGS, *every(str(refusal.value), "--negative"))
    assert all(name in reading(mended, "hired") for name in AWKWARD)


def test_small_groups_are_let_in_or_left_out_as_advised(cli):
    rows = applicants(900, groups=list("abc")).assign(
        risk=lambda rows: rows["skill"].rank(pct=True)
    )
    command = ["repair", "rows.csv", "--score", "risk", "--sensitive", "sex", "--out", "out"]
    saved(rows[:50])
    small = [*command, "--budget", "dp=0.3"]
    assert metrics_of(cli(*small, *offers(cli(*small).err, "--min-group")[-1]))["budget"]["met"]

    saved(rows[(rows["sex"] != "c") | (rows.index < 120)])
    sure = [*command, "--budget", "dp=0.12", "--overwrite"]
    refusal = cli(*sure, "--confidence", "0.9").err
    mended = metrics_of(cli(*sure, "--confidence", "0.9", *every(refusal, "--min-group")))
    assert (mended["budget"]["left_out_groups"], mended["rule"]["confident"]) == (["c"], True)
    assert metrics_of(cli(*sure, *every(refusal, "--set")))["rule"]["confidence"] is None


def test_each_decimal_mark_that_is_offered_can_be_given(check):
    amounts = [f"{1 + at % 7},{250 + at % 3 * 250}" for at in range(len(PEOPLE))]
    rows = PEOPLE[["sex", "hired"]].assign(**dict.fromkeys(AWKWARD, amounts))
    command = [saved(rows), *ROLE_FLAGS]
    refusal = check(*command).err
    assert all(f"'{name}'" in refusal for name in AWKWARD)
    means = [
        float(re.search("mean ([0-9.]+),", reading(check(*command, *mark), "a=b"))[1])
        for mark in offers(refusal, "--decimal")
    ]
    assert means == pytest.approx([4.5, 4500], rel=0.1)


def test_each_sheet_that_is_offered_can_be_chosen(check):
    sheets = {"Rate Spread": 200, 'it\'s "so"': 210, "-$HOME=a,b": 220, "größe": 230}
    with pd.ExcelWriter("rows.xlsx") as book:
        for name, rows in sheets.items():
            PEOPLE[:rows].to_excel(book, sheet_name=name, index=False)
    command = ["rows.xlsx", *ROLE_FLAGS]
    chosen = offers(check(*command).err.partition("Found:")[2], "--sheet")
    assert [name for _, name in chosen] == list(sheets)
    for flags in chosen:
        assert f"({sheets[flags[1]]})\nRows:" in check(*command, *flags).out


@pytest.mark.parametrize("private", [[], ["--epsilon", "5"]])
def test_the_flags_that_drafted_a_schema_also_train_by_it(cli, private):
    file = saved(with_strays(AWKWARD))
    drops = every(cli("train", file, *ROLE_FLAGS, "--check").err, "--drop")[:4]
    drops += [word for name in AWKWARD[2:] for word in ("--missing", f"{name}={name}")]
    assert cli("schema", file, "--out", "schema.yaml", *drops).status == 0
    assert set(yaml.safe_load(Path("schema.yaml").read_text("utf-8"))["numbers"]) == {
        *AWKWARD[2:],
        "skill",
        "years",
    }
    command = ["train", file, *ROLE_FLAGS, "--schema", "schema.yaml", *private, "--check"]
    assert cli(*command, *drops).status == 0
    misspelt = cli(*command, *drops, "--drop", "skil")
    assert (misspelt.status, misspelt.err.count("Did you mean 'skill'")) == (2, 1)


@awkward
def test_a_range_in_the_schema_is_cut_as_advised(check, name):
    schema = {"numbers": {name: [0, 3], "skill": [-3, 3]}, "categories": {"hired": ["yes", "no"]}}
    Path("schema.yaml").write_text(yaml.safe_dump(schema))
    command = [saved(PEOPLE.assign(**{name: PEOPLE.index % 4})), "--label", "hired"]
    command += ["--schema", "schema.yaml"]
    mended = check(*command, *every(check(*command, "--sensitive", name).err, "--sensitive"))
    assert "under-1.5" in mended.out and "1.5-up" in mended.out


def test_misspelt_columns_are_all_named_with_their_nearest(check):
    file = saved(PEOPLE)
    for flags in (
        ["--label", "hire", "--sensitive", "sexe"],
        [*ROLE_FLAGS, "--drop", "hire", "--drop", "sexe"],
    ):
        refusal = check(file, *flags).err
        assert [refusal.count(f"Did you mean '{name}'") for name in ("hired", "sex")] == [1, 1]


def test_the_mistakes_of_all_roles_are_named_at_once(check):
    roles = ["--label", "a:2", "--sensitive", "b:2", "--site", "c:2", "--weight", "d"]
    command = [saved(with_strays("abcd", stray="x")), *roles]
    refusal = check(*command).err
    assert filled_in(refusal)[1::2] == ["a=x", "b=x", "c=x", "d=x"]
    assert check(*command, *filled_in(refusal)).status == 0


def test_columns_whose_names_look_like_cut_points_can_have_different_roles(check):
    rows = PEOPLE.rename(columns={"hired": "q:1", "sex": "q:2"})
    assert check(saved(rows), "--label", "q:1", "--sensitive", "q:2").status == 0
    refusal = check(saved(PEOPLE), "--label", "years:12", "--sensitive", "years:10")
    assert "cannot be both --label and --sensitive" in refusal.err


def test_a_value_may_hold_an_equals_sign_as_a_name_may(check):
    rows = with_strays(["a", "b=c"], stray="<=5")
    mended = check(saved(rows), *ROLE_FLAGS, "--missing", "a=<=5", "--missing", "b=c=<=5")
    assert reading(mended, "a").startswith("number") and reading(mended, "b=c").startswith("number")
    assert "no column 'd'" in check("rows.csv", *ROLE_FLAGS, "--missing", "d=c=0").err


@pytest.mark.parametrize(("words", "meant"), [(["trian"], "train"), (["deploy", "inti"], "init")])
def test_a_misspelt_command_gets_one_suggestion(cli, words, meant):
    result = cli(*words)
    assert (result.status, result.err.count("Did you mean")) == (2, 1)
    assert f"Did you mean '{meant}'?" in result.err
