"""A site's max_epsilon on a federation of real processes."""

import pytest
import yaml

import fairshift
from fairshift.aggregation.ledger import LEDGER, Ledger
from tests.deploy.harness import SITES, Federation, until
from tests.privacy.private_runs import SCHEMA
from tests.support.tables import site_files

pytestmark = pytest.mark.drill


def test_a_sites_limit_holds_over_runs_and_a_kill(tmp_path):
    (tmp_path / "schema.yaml").write_text(yaml.safe_dump(SCHEMA))
    with Federation.within(tmp_path) as federation:
        federation.init(*site_files(tmp_path), "--schema", "schema.yaml", "--epsilon", 1)
        folders = [federation.folder / "sites" / site for site in SITES]
        config = folders[1] / "site.toml"
        config.write_text(f"{config.read_text()}max_epsilon = 1.2\n")
        federation.up()

        def spent():
            return [Ledger(folder / LEDGER, None, 1e-6).epsilon_spent() for folder in folders]

        log, out = federation.folder / "logs/site-oslo.log", tmp_path / "run"
        run = federation.deploy("run", "--out", out, "--rounds", 4, "--set", "round_timeout=30")
        until((out / "history.jsonl").exists)
        before = log.read_text().count("Receiving")
        until(lambda: log.read_text().count("Receiving") > before, pause=0.01)
        federation.service("flower-supernode", "sites/oslo").kill()
        assert (run.wait(), "without oslo" in run.output) == (1, True), run.output
        assert 0 < spent()[1] < 1

        federation.deploy("run", "--out", out, "--resume", "--set", "round_timeout=300").succeed()
        assert fairshift.load(out).metrics["privacy"]["epsilon"] == 1
        assert spent() == pytest.approx([1, 1, 1])

        second = federation.deploy("run")
        assert (second.wait(), "past its max_epsilon of 1.2" in second.output) == (2, True)
        plain = federation.deploy("run", "--set", "epsilon=null")
        assert (plain.wait(), "only runs with --epsilon" in plain.output) == (2, True), plain.output
        assert spent() == pytest.approx([1, 1, 1])
