"""A folder stands for its tables, wherever several files are taken."""

from pathlib import Path

import pytest
import yaml

import fairshift
from fairshift.datasets.folders import site_files
from fairshift.plan import resolve
from tests.support import tables
from tests.support.grid import model_bytes
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES

SITES = ["bergen", "oslo", "tromso"]
CLUTTER = ".DS_Store", "._oslo.csv", "_SUCCESS", "~$oslo.xlsx", "notes.txt", "map.png", "README.csv"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sites/old.csv").mkdir(parents=True)
    tables.site_files(tmp_path / "sites")
    for name in (*CLUTTER, "old.csv/oslo.csv"):
        (tmp_path / "sites" / name).write_text("no table")
    return tmp_path / "sites"


def test_a_folder_trains_as_its_files_do(folder, no_report):
    files = [folder / f"{site}.csv" for site in SITES]
    fairshift.train(files, **ROLES | QUICK, out="files")
    run = fairshift.train("sites", **ROLES | QUICK, out="folder")
    assert run.settings["data"] == list(map(str, files))
    assert model_bytes(Path("files")) == model_bytes(Path("folder"))


@pytest.mark.slow
def test_every_command_that_takes_several_files_takes_their_folder(folder, cli):
    Path("own.yaml").write_text(yaml.safe_dump({"data": "sites"}))
    scored, quick = [*ROLE_FLAGS, "--score", "skill", "--threshold", 0], ["--rounds", 1]
    for command in (
        ["train", *ROLE_FLAGS, "--check"],
        ["audit", *scored],
        ["repair", *scored, "--budget", "dp=0.2"],
    ):
        for data in (["sites"], ["--config", "own.yaml"]):
            result = cli(*command, *data)
            assert (result.status, "tromso" in result.out) == (0, True), (command, result.err)
    compare = ["compare", "sites", *ROLE_FLAGS, "--methods", "fedavg", "--seeds", 1, "--jobs", 1]
    assert "tromso" in cli(*compare, *quick, "--hold-out", "each").out
    assert cli("schema", "sites", "--out", "schema.yaml").status == 0
    assert "bergen, oslo, tromso" in cli("deploy", "init", "sites/", *ROLE_FLAGS).out


def test_which_files_are_tables(tmp_path):
    for name in ("b.TXT", "a.data", "readme.txt"):
        Path(name).touch()
    assert site_files(["."]) == ["a.data", "b.TXT"]
    for name in ("e.csv.gz", "d.Parquet", "c.sav", "c.sas7bcat", "f.tar.gz"):
        Path(name).touch()
    assert site_files([".", "g.csv"]) == ["c.sav", "d.Parquet", "e.csv.gz", "g.csv"]


def test_a_preset_keeps_its_name_and_a_folder_of_images_is_told_what_it_lacks():
    Path("adult").mkdir()
    Path("adult/1.png").touch()
    assert resolve({"data": "adult"}).settings.data == ("adult",)
    with pytest.raises(fairshift.InputError, match=r"holds no table.*--image"):
        resolve({"data": "./adult"})


def test_what_is_named_like_a_table_is_not_left_out_in_silence(caplog):
    Path("spark.parquet").mkdir()
    for name in ("a.csv", "README.txt", "schema.yaml", "~$a.xlsx", "b.TXT", "c.csv.zip"):
        Path(name).touch()
    assert site_files(["."]) == ["a.csv"]
    (warning,) = caplog.messages
    assert ": b.TXT, c.csv.zip, spark.parquet. " in warning
