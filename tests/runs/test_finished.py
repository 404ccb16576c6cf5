"""--resume on a finished run takes its own data, and no other."""

import re
import shutil
from pathlib import Path

import pytest

import fairshift
from fairshift.errors import InputError
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
SCHEMA = {"numbers": {"skill": [-4, 4]}, "categories": {"sex": ["f", "m"], "hired": ["no", "yes"]}}
PRIVATE = ROLES | {"engine": "stacked", "rounds": 2, "epsilon": 5, "schema": SCHEMA}
REFUSED = "has finished, and --resume adds no data"


def one_more_site(files):
    applicants(90, 7).drop(columns="city").to_csv("alta.csv", index=False)
    return [*files, Path("alta.csv")]


def one_cell_changed(files):
    files[1].write_text(files[1].read_text().replace("yes", "no", 1))
    return files


def a_row_at_another_site(files):
    *kept, moved = files[0].read_text().splitlines(keepends=True)
    files[0].write_text("".join(kept))
    files[1].write_text(files[1].read_text() + moved)
    return files


def moved(files):
    Path("elsewhere").mkdir()
    return [Path(shutil.move(file, "elsewhere")).absolute() for file in reversed(files)]


CHANGES = [one_more_site, one_cell_changed, a_row_at_another_site, lambda files: files[:2]]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("settings", [ROLES | QUICK, PRIVATE], ids=["plain", "private"])
def test_other_data_is_refused(files, settings, change, cli):
    before = model_bytes(fairshift.train(files, out="run", **settings).folder)
    assert "had finished already" in cli("train", *files, "--out", "run", "--resume").err
    result = cli("train", *change(files), "--out", "run", "--resume")
    assert (result.status, REFUSED in result.err, "already" in result.err) == (2, True, False)
    assert model_bytes(Path("run")) == before


@pytest.mark.parametrize("stored_digest", [True, False])
@pytest.mark.parametrize("secure", [False, True])
def test_the_same_rows_may_have_moved_or_be_gone(files, secure, stored_digest, cli):
    fairshift.train(files, out="run", secure=secure, **ROLES | QUICK)
    if not stored_digest:  # As release 0.2 wrote it.
        config = Path("run/config.yaml")
        config.write_text(re.sub("# digest of the rows.*\n", "", config.read_text()))
    files = moved(files)
    for data in (files, []):
        assert cli("train", *data, "--out", "run", "--resume").status == 0
    assert REFUSED in cli("train", *one_cell_changed(files), "--out", "run", "--resume").err


def test_a_frame_is_known_by_its_rows():
    fairshift.train(applicants(), out="run", **ROLES | QUICK)
    fairshift.train(applicants(), out="run", resume=True)
    with pytest.raises(InputError, match=REFUSED):
        fairshift.train(applicants(seed=1), out="run", resume=True)


def test_a_private_run_stores_nothing_by_which_to_know_its_rows(files, cli):
    fairshift.train(files, out="run", **PRIVATE)
    assert "digest" not in Path("run/config.yaml").read_text()
    assert "keeps no fingerprint" in cli("train", *moved(files), "--out", "run", "--resume").err


@pytest.mark.parametrize("change", CHANGES[:2])
@pytest.mark.parametrize("deployed", [True, False])
def test_the_server_app_refuses_it_too(files, change, deployed):
    def serve(files, **how):
        if deployed:
            return LocalGrid.deployed(files).serve(ROLES | QUICK, "run", **how)
        data = {"data": [str(file.absolute()) for file in files]}
        return LocalGrid.simulating(2).serve(ROLES | QUICK | data, "run", **how)

    serve(files)
    serve(files, resume=True)
    with pytest.raises(InputError, match=REFUSED):
        serve(change(files), resume=True)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_run_of_an_earlier_release_knows_its_rows(release, cli):
    shutil.copytree(Path(__file__).parents[1] / "stored" / release, ".", dirs_exist_ok=True)
    resume = "train", "applicants.csv", "--out", "finished", "--resume"
    assert cli(*resume).status == 0
    applicants(seed=5).to_csv("applicants.csv", index=False)
    assert REFUSED in cli(*resume).err
