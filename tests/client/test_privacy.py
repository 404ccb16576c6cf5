"""What leaves a deployed site, and what a run's settings can make it do."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from flwr.common.serde import recorddict_to_proto
from PIL import Image

from fairshift.client import node
from fairshift.errors import InputError
from tests.deploy.disclosure import ANYONE, PERSON, assert_only_sums_and_model, name_everyone, plant
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLES, site_files

SETTINGS = ROLES | {"rounds": 1, "local_steps": 1, "batch_size": 16}


pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


@pytest.fixture
def files(tmp_path):
    """Every row has a name. One person is in oslo's first row."""
    files = site_files(tmp_path)
    for file in files:
        name_everyone(file)
    plant(files[1], "name")
    return files


def everything_sent(grid):
    """The bytes of every reply, as they go on the wire."""
    assert grid.received
    assert not any(reply.has_error() for reply in grid.received)
    return b"".join(recorddict_to_proto(one.content).SerializeToString() for one in grid.received)


def assert_nobody_is_named(grid):
    assert not ANYONE.search(everything_sent(grid))


def test_only_model_arrays_sums_and_agreed_names_leave_a_site(files, tmp_path):
    plant(files[1], "degree", rows=9)
    plant(files[2], "sex", rows=3)
    grid = LocalGrid.deployed(files)
    grid.serve(SETTINGS | {"categorical": "name", "min_category_count": 1}, tmp_path / "run")
    assert_nobody_is_named(grid)

    model = safetensors.numpy.load(model_bytes(tmp_path / "run"))
    assert len(grid.received) == 3 * len(
        ["survey", "count", "round", "closing", "test", "delivery"]
    )
    for reply in grid.received:
        assert_only_sums_and_model(reply, model, groups=3)


@pytest.mark.parametrize(("smallest", "named"), [(5, True), (30, False)])
def test_a_site_sets_the_smallest_count_that_it_discloses(files, tmp_path, smallest, named):
    plant(files[1], "degree", rows=20)
    grid = LocalGrid.deployed(files, smallest_count=smallest)
    grid.serve(SETTINGS | {"min_category_count": 1}, tmp_path / "run")
    assert (PERSON.lower().encode() in everything_sent(grid)) is named


@pytest.mark.parametrize(
    ("column", "told"),
    [("skill", "Column 'skill' should hold numbers"), ("hired", "'hired' has more than one value")],
)
def test_an_error_names_the_site_and_quotes_no_row(files, tmp_path, column, told):
    plant(files[1], column)
    grid = LocalGrid.deployed(files)
    with pytest.raises(InputError, match=rf"Not ready: oslo \({told}"):
        grid.serve(SETTINGS, tmp_path / "run")
    assert_nobody_is_named(grid)


def test_a_site_without_a_needed_column_is_named(files, tmp_path):
    files[1].write_text(files[1].read_text().partition("\n")[2])
    grid = LocalGrid.deployed(files)
    with pytest.raises(InputError, match=r"Not ready: oslo \(Its file has no column 'hired'"):
        grid.serve(SETTINGS, tmp_path / "run")
    assert_nobody_is_named(grid)


def test_an_unforeseen_exception_keeps_its_text_at_the_site(files, tmp_path, monkeypatch):
    def fail(site, fits):
        raise KeyError(PERSON)

    monkeypatch.setattr("fairshift.client.host.site_statistics", fail)
    grid = LocalGrid.deployed(files)
    with pytest.raises(InputError, match="see its own log"):
        grid.serve(SETTINGS, tmp_path / "run")
    assert_nobody_is_named(grid)


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".xlsx", ".parquet"])
def test_settings_cannot_turn_a_row_into_the_header(files, tmp_path, ending):
    rows = pd.read_csv(files[1], keep_default_na=False)
    file = tmp_path / f"own{ending}"
    {".xlsx": rows.to_excel, ".parquet": rows.to_parquet}.get(ending, rows.to_csv)(
        file, index=False
    )
    grid = LocalGrid.deployed([file])
    grid.serve(SETTINGS, tmp_path / "fair")
    assert history(tmp_path / "fair")[0]["sites"] == 1

    with pytest.raises(InputError, match=r"has no column .* in its header"):
        grid.serve(SETTINGS | {"label": rows.hired[0], "sensitive": rows.sex[0]}, tmp_path / "run")
    assert_nobody_is_named(grid)


def test_a_site_serves_its_own_file_whatever_the_run_names(files, tmp_path):
    other = tmp_path / "payroll.csv"
    other.write_text(files[0].read_text().replace("skill", "salary"))
    grid = LocalGrid.deployed(files)
    grid.serve(SETTINGS | {"data": str(other)}, tmp_path / "run")
    assert b"skill" in everything_sent(grid)
    assert b"salary" not in everything_sent(grid)


def test_a_sites_file_format_replaces_the_runs(files, tmp_path):
    text = files[0].read_text().replace(",", ";").replace("none", "høgskole")
    files[0].write_text(f"Exported today\n{text}", encoding="cp1252")
    LocalGrid.deployed(files[:1], encoding="cp1252").serve(SETTINGS, tmp_path / "run")
    assert "høgskole" in (tmp_path / "run/model.json").read_text()


OUTSIDE = """
from torch import nn
from fairshift import FedAvg

class Mine(FedAvg): ...

def encoder(inputs):
    return nn.Linear(inputs, 4)
"""


@pytest.mark.parametrize(("key", "name"), [("method", "Mine"), ("encoder", "encoder")])
def test_outside_code_is_imported_only_if_the_site_allows_it(
    files, tmp_path, monkeypatch, key, name
):
    module = f"outside_{key}"
    (tmp_path / f"{module}.py").write_text(OUTSIDE)
    monkeypatch.syspath_prepend(tmp_path)
    settings = SETTINGS | {key: f"{module}:{name}"}
    config = {"site": "oslo", "data": str(files[1]), f"allow_{key}": "another:one"}
    with pytest.raises(InputError, match=f"not allowed here.* allow_{key}"):
        node.answer_as_site(node.ToNode(plan=json.dumps(settings)), config, {})
    assert module not in sys.modules

    LocalGrid.deployed(files, **{f"allow_{key}": settings[key]}).serve(settings, tmp_path / "run")
    assert history(tmp_path / "run")[0]["sites"] == 3


def test_paths_in_a_column_are_read_only_if_the_site_allows_it(files, tmp_path):
    Image.fromarray(np.eye(16, dtype=np.uint8)).save(tmp_path / "scan.png")
    pd.read_csv(files[0]).assign(scan="scan.png").to_csv(files[0], index=False)
    settings = SETTINGS | {"method": "fedavg", "image": "scan", "image_size": 16}
    with pytest.raises(InputError, match="image=scan is not allowed here"):
        LocalGrid.deployed(files[:1]).serve(settings, tmp_path / "run")
    LocalGrid.deployed(files[:1], allow_image="scan").serve(settings, tmp_path / "run")
    assert history(tmp_path / "run")[0]["sites"] == 1


def test_a_misspelt_policy_stops_the_site(files, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'smallest_count'"):
        LocalGrid.deployed(files, smalest_count=50).serve(SETTINGS, tmp_path / "run")


def test_a_site_whose_file_is_gone_keeps_the_path_to_itself(files, tmp_path):
    files[1].unlink()
    grid = LocalGrid.deployed(files)
    with pytest.raises(InputError, match=r"oslo \(Its file cannot be opened"):
        grid.serve(SETTINGS, tmp_path / "run")
    assert str(tmp_path).encode() not in everything_sent(grid)
