"""docs/features.md is current, and its cells hold when the commands really run."""

import random
import re
from pathlib import Path

import pytest

import fairshift
from tests.support.grid import LocalGrid
from tools import pages
from tools.combinations import DEPLOY, EXPORT, OPTIONS, Bench
from tools.features_page import COLUMNS, SECTIONS, WORKS

PAGE = (pages.DOCS / "features.md").read_text(encoding="utf-8")
ROWS = {label: row for named in SECTIONS.values() for label, row in named.items()}
REASONS = dict(re.findall(r'^(\d+)\. <a id="reason-\1"></a>(.*)', PAGE, re.M))


def cells():
    """From the committed page, by (row, column)."""
    for line in re.findall(r"^\| (`.*) \|$", PAGE, re.M):
        labels, *marks = line.split(" | ")
        for label in labels.split(", "):
            for column, mark in zip(COLUMNS, marks, strict=True):
                yield (label, column), mark


CELLS = dict(cells())


def sample(count, marked, columns):
    found = [cell for cell, mark in CELLS.items() if mark.startswith(marked) and cell[1] in columns]
    return random.Random(0).sample(found, count)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.mark.slow
def test_the_page_is_current():
    is_current = pages.text_of("features") == PAGE
    assert is_current, f"docs/features.md is stale. Run `{pages.command('features')}`."


def test_the_page_has_every_row_and_each_reason_once():
    assert {label for label, _ in CELLS} == ROWS.keys()
    assert set(re.findall(r"\(#reason-(\d+)\)", PAGE)) == REASONS.keys()
    assert len(set(REASONS.values())) == len(REASONS)


def test_the_columns_are_flags(cli):
    flags = re.findall(r"--([a-z-]+)", cli("train", "--help").out)
    assert {key.replace("_", "-") for key in COLUMNS} - set(flags) == {DEPLOY, EXPORT}


@pytest.mark.slow
@pytest.mark.parametrize(("label", "column"), sample(16, WORKS, OPTIONS))
def test_what_is_ticked_runs_and_is_obeyed(label, column, bench):
    def outcome(combination):
        metrics = bench.run(combination).metrics
        return {key: metrics.get(key) for key in ("test", "budget", "rule", "privacy")}

    row, both = ROWS[label], ROWS[label].plus(column)
    found = outcome(both)
    assert found["test"]
    if column not in row.options:  # As a budget is, in a row that needs one.
        assert found != outcome(row)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "column"),
    [("`local`", "folds"), ("`--each-site`", "secure"), ("`--split`", "weight")],
)
def test_what_is_ticked_also_runs_through_flower(label, column, bench, no_report):
    assert CELLS[label, column] == WORKS
    settings = bench.settings(ROWS[label].plus(column)) | {"precision": "float64"}
    LocalGrid.simulating(len(settings["data"])).serve(settings, "flower")
    loss = fairshift.train(**settings).metrics["test"]["cross_entropy"]
    assert fairshift.load("flower").metrics["test"]["cross_entropy"] == pytest.approx(
        loss, abs=1e-6
    )


DEPLOYED = [
    label
    for label, row in ROWS.items()
    if CELLS[label, DEPLOY] == WORKS
    and row.command == "train"
    and not row.features & {"secure", "epsilon"}  # They need keys and ledgers: see tests/deploy.
]


@pytest.mark.slow
@pytest.mark.parametrize("label", random.Random(0).sample(DEPLOYED, 4))
def test_what_is_ticked_for_deployment_runs_on_deployed_sites(label, bench, no_report):
    settings = bench.settings(ROWS[label]) | {"precision": "float64"}
    simulated = fairshift.train(**settings)
    files = list(map(Path, settings.pop("data")))
    LocalGrid.deployed(files, allow_image=OPTIONS["image"]).serve(settings, "deployed")
    deployed = fairshift.load("deployed")
    assert deployed.metrics["privacy"]["setting"] == "deployment"
    loss = simulated.metrics["test"]["cross_entropy"]
    assert deployed.metrics["test"]["cross_entropy"] == pytest.approx(loss, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("label", "column"), sample(16, "[", [*OPTIONS, EXPORT]))
def test_what_is_numbered_is_refused_for_that_reason(label, column, bench):
    combination = ROWS[label].plus(column)
    reason = REASONS[re.match(r"\[(\d+)", CELLS[label, column])[1]]
    with pytest.raises(fairshift.InputError) as refusal:
        bench.run(combination)
    expected = reason.replace("METHOD", str(combination.method)).replace("`", "")
    assert str(refusal.value).replace("`", "") == expected


@pytest.mark.slow
@pytest.mark.parametrize(("label", "column"), sample(4, "–", OPTIONS))
def test_what_is_dashed_is_no_setting_of_the_command(label, column, bench):
    with pytest.raises(fairshift.InputError, match=f"has no setting '({column}|schema)'"):
        bench.run(ROWS[label].plus(column))
