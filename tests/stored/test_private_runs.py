"""Private runs that release 0.2 began, stopped in their second round.

In `alike`, each subject has one spelling. In `merged`, that release took 007 and 7 for one person.
"""

import shutil
from pathlib import Path

import pytest

import fairshift
from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.errors import InputError
from tests.support.grid import LocalGrid, history

SITES = "bergen", "oslo", "tromso"


def restore(name):
    shutil.copytree(Path(__file__).parent / "private-2" / name, ".", dirs_exist_ok=True)


def resume_deployed():
    configs = [{"site": s, "data": f"{s}.csv", "folder": s, "max_epsilon": 1} for s in SITES]
    LocalGrid(configs).serve({}, "deployed", resume=True)


def spent():
    return [Ledger(Path(site, LEDGER), None, 1e-6).epsilon_spent() for site in SITES]


def test_it_resumes_where_the_rows_read_the_same_and_pays_nothing_twice():
    restore("alike")
    kept = history(Path("deployed"))
    resume_deployed()
    assert history(Path("deployed"))[: len(kept)] == kept
    assert spent() == pytest.approx([1, 1, 1])
    assert fairshift.train(out="simulated", resume=True).metrics["privacy"]["epsilon"] == 1


def test_it_is_refused_where_they_read_otherwise_and_what_it_spent_stays_booked():
    restore("merged")
    before = spent()
    with pytest.raises(InputError, match=r"oslo.*read its rows otherwise"):
        resume_deployed()
    assert spent() == before
    assert min(before) > 0
    with pytest.raises(InputError, match="read the rows otherwise"):
        fairshift.train(out="simulated", resume=True)


def test_its_settings_start_a_new_run_that_reads_the_rows_as_any_other_does():
    restore("merged")
    assert fairshift.train(config="simulated/config.yaml").metrics["privacy"]["unit"] == "person"


def test_the_owner_is_told_what_that_release_did_not_record(cli):
    restore("alike")
    Path("oslo/site.toml").write_text('site = "oslo"')
    assert "true cost is unknown" in cli("deploy", "ledger", "oslo").out
