"""A drill: the run stops while a site is receiving a message, at a call that the tap holds."""

import shutil

import pytest

from tests.deploy.harness import PATIENCE, Federation, make_own_key, until
from tests.deploy.tap import Tap
from tests.support.grid import history
from tests.support.tables import site_files

pytestmark = pytest.mark.drill


@pytest.mark.parametrize("call", ["pull-object", "confirm-message-received"])
def test_a_site_serves_the_next_run_after_its_message_is_cut_off(tmp_path, call):
    bergen, *_ = site_files(tmp_path)
    make_own_key(tmp_path / "tromso.key")
    with Federation.within(tmp_path) as federation:
        federation.init(bergen, "tromso.key.pub", "--rounds", 2, "--set", "round_timeout=60")
        folder = shutil.move(federation.folder / "sites/tromso", tmp_path / "tromso")
        shutil.move(tmp_path / "tromso.key", folder / "site.key")
        federation.up()
        with Tap.before(federation) as tap:
            config = folder / "site.toml"
            config.write_text(config.read_text().replace(str(federation.port), str(tap.port)))
            federation.deploy("up", ".", "--data", "../tromso.csv", folder=folder)
            until(lambda: federation.statuses() == ["online"] * 2, pause=2)

            with tap.holding(call) as reached:
                stopped = federation.deploy("run")
                assert reached.wait(PATIENCE)
                stopped.process.terminate()
                assert stopped.wait() == 130
            federation.deploy("run", "--out", tmp_path / "next").succeed()
    assert [line["sites"] for line in history(tmp_path / "next")] == [2, 2]
