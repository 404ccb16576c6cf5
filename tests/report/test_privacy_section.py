import json

import pytest

import fairshift
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLES, site_files

DEPLOYED = {"setting": "deployment"}


@pytest.fixture(scope="module")
def secure_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("secure")
    settings = ROLES | QUICK | {"method": "rule", "budget": "dp=0.1", "use_sensitive": True}
    run = fairshift.train(site_files(home), out=home / "run", secure=True, **settings)
    return run.folder, run.metrics


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({}, ["a simulation", "Masked", "all 3 sites", "no metrics by site"], ["learnt only"]),
        (DEPLOYED | {"keys": dict.fromkeys("abc", "site")}, ["learnt only totals", "audit"], []),
        (
            DEPLOYED | {"keys": {"a": "site", "<b>": "operator", "c": "site"}},
            ["operator made the keys of <b>"],
            ["What was guaranteed", "learnt only"],
        ),
        (DEPLOYED | {"secure": False}, ["Readable by the server"], ["What was guaranteed", "Mask"]),
        ({"setting": "pooled", "secure": False}, ["pooled on one machine"], ["What left"]),
    ],
)
def test_the_page_claims_what_the_run_had_and_no_more(secure_run, changes, said, unsaid):
    folder, metrics = secure_run
    changed = metrics | {"privacy": metrics["privacy"] | changes}
    (folder / "metrics.json").write_text(json.dumps(changed))
    page = Page(folder)
    text = page.says("privacy")
    assert [words for words in [*said, "No differential privacy"] if words not in text] == []
    assert [words for words in unsaid if words in text] == []
    assert page.part("sites") is None
