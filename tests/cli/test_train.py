import json
import subprocess
import sys
from pathlib import Path

import pytest

import fairshift
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
FAST = [*ROLE_FLAGS, "--engine", "stacked", "--rounds", "2"]
FILES = {
    "config.yaml",
    "history.jsonl",
    "metrics.json",
    "model.json",
    "model.safetensors",
    "report.html",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_shows_its_progress_and_figures_and_fills_a_new_folder(cli, table):
    result = cli("train", table, *FAST, "--site", "city")
    assert result.status == 0
    for expected in ("3 categories", "round 2/2", "Demographic parity gap", "Tromso", "Saved in"):
        assert expected in result.out
    cli("train", table, *FAST)
    first, second = sorted(Path("runs").iterdir())
    assert contents(first).keys() == contents(second).keys() == FILES
    metrics = json.loads((first / "metrics.json").read_text())
    assert metrics["format"] == 3
    assert sum(site["rows"] for site in metrics["sites"].values()) == metrics["test"]["rows"]


def test_the_stored_config_repeats_the_run_and_another_seed_does_not(cli, table):
    cli("train", table, *FAST, "--set", "hidden=[8, 4]", "--set", "fraction=0.4", "--out", "one")
    cli("train", "--config", "one/config.yaml", "--out", "two")
    cli("train", "--config", "one/config.yaml", "--seed", "1", "--out", "three")
    one, two, three = (contents(name)["model.safetensors"] for name in ("one", "two", "three"))
    assert one == two != three
    assert cli("train", "--config", "one/config.yaml", "--method", "fedavg").status == 0


def test_a_finished_run_is_replaced_only_when_asked_and_only_by_a_sound_one(cli, table):
    cli("train", table, *FAST, "--out", "run")
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    refused = cli("train", table, *FAST, "--seed", "1", "--out", "run")
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert cli("train", table, *FAST, "--drop", "typo", "--out", "run", "--overwrite").status == 2
    assert cli("train", "--out", "run", "--resume").status == 0
    assert cli("train", "--out", "run", "--resume", "--rounds", "9").status == 2
    assert contents("run") == before
    assert cli("train", table, *FAST, "--seed", "1", "--out", "run", "--overwrite").status == 0
    assert contents("run")["model.safetensors"] != before["model.safetensors"]
    assert contents("run")["notes.txt"] == b"mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "smothing=0.1"], "Did you mean 'smoothing'"),
        (["--set", "smoothing"], "KEY=VALUE"),
        (["--set", "pgd_steps=many"], "pgd_steps=many is not valid"),
        (["--set", "out=x"], "no setting 'out'"),
        (["--method", "wdfs"], "Did you mean 'wfds'"),
        (["--method", "fedavg", "--set", "damping=1"], "setting of constrained, not of fedavg"),
        (["--method", "constrained"], "--budget KIND=GAP"),
        (["--budget", "odds=0.1"], "dp, eopp, fpr or eo"),
        (["--site", "city", "--hold-out", "Olso"], "Did you mean 'Oslo'"),
        (["--site", "city", "--hold-out", "Oslo", "--folds", "3"], "--folds or --hold-out"),
        (["--site", "city", "--hold-out", "each"], "fairshift compare"),
        (["--site", "city", "--clients", "3"], "give one"),
        (["--set", "min_sites=9"], "5 sites can train"),
        (["--set", "encoder=nowhere:net"], "Cannot import 'nowhere:net'"),
        (["--set", "encoder=tests.support.encoders:of_fixed_width"], "does not fit"),
        (["--set", "reference=absent.csv"], "There is no file"),
        (["--config", "absent.yaml"], "Cannot read absent.yaml"),
        (["--resume", "--overwrite"], "not both"),
    ],
)
def test_a_mistake_gets_one_message_before_anything_starts(cli, table, arguments, message):
    result = cli("train", table, *ROLE_FLAGS, *arguments, "--out", "run")
    assert result.status == 2
    assert message in result.err
    assert len(result.err.splitlines()) == 1
    assert not Path("run").exists()


@pytest.mark.parametrize("command", [["train"], ["repair", "--score", "skill"], ["deploy", "init"]])
def test_a_second_budget_is_refused_and_does_not_replace_the_first(cli, table, command):
    result = cli(*command, table, *ROLE_FLAGS, "--budget", "dp=0.01", "--budget", "eo=0.5")
    assert result.status == 2
    assert "--budget takes one value, and was given 2 times" in result.err


def test_overwrite_replaces_no_model_with_an_audit_and_no_study_with_a_run(cli, table):
    cli("train", table, *FAST, "--out", "run")
    cli("compare", table, *FAST, "--methods", "fedavg", "--seeds", 1, "--jobs", 1, "--out", "study")
    before = contents("run"), Path("study/report.html").read_bytes()
    scored = "--score", "skill", "--threshold", 0
    audit = cli("audit", table, *ROLE_FLAGS, *scored, "--out", "run", "--overwrite")
    train = cli("train", table, *FAST, "--out", "study", "--overwrite")
    assert "holds a trained model" in audit.err
    assert "holds a study" in train.err
    assert (contents("run"), Path("study/report.html").read_bytes()) == before


def test_groups_that_two_files_spell_differently_are_pointed_out(cli):
    applicants(300).to_csv("a.csv", index=False)
    applicants(200, groups=("w", "m")).to_csv("b.csv", index=False)
    assert "The group 'w' is at b and not at a" in cli("train", "a.csv", "b.csv", *FAST).out


def test_python_users_get_the_warnings_in_the_log(caplog):
    fairshift.train(applicants().assign(country="NO"), **ROLES, **QUICK)
    assert "Column 'country' was left out: constant." in caplog.messages


def test_a_run_that_diverges_fails_with_a_remedy(cli, table):
    result = cli("train", table, *FAST, "--set", "learning_rate=1e30")
    assert (result.status, "lower learning_rate" in result.err) == (1, True)


def test_a_site_can_check_its_own_small_file(cli):
    applicants(40).to_csv("site.csv", index=False)
    result = cli("train", "site.csv", *ROLE_FLAGS, "--check")
    assert result.status == 0
    assert "site (40)" in result.out
    assert not Path("runs").exists()


def test_a_site_with_one_group_or_one_label_trains_and_has_null_figures():
    rows = applicants(900).drop(columns="city")
    sites = {"both": rows[:300], "men": rows[300:600].query("sex == 'm'")}
    sites["refused"] = rows[600:].query("hired == 'no'")
    figures = fairshift.train(sites, **ROLES | QUICK, criterion="eo").metrics["sites"]
    assert figures["men"]["demographic_parity_gap"] is None
    assert figures["refused"]["balanced_accuracy"] is None
    assert figures["both"]["equalized_odds_gap"] > 0


def test_help_and_mistakes_in_arguments_need_no_torch():
    script = """
import sys
from fairshift.cli.main import main
for sys.argv[1:] in (["--help"], ["train", "--help"], ["train", "--rounds", "x"],
                     ["train", "--set", "smothing=1"], ["study"], ["data", "list"],
                     ["compare", "--methods", "fedavg,nothing"]):
    try:
        main()
    except SystemExit as stop:
        assert stop.code in (0, 2)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
