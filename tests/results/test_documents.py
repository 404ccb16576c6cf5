"""Results as files: what is written is read back, and every notice has its words."""

import json
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import fairshift
from fairshift.metrics.noisy import NoisyTally
from fairshift.notices import Code
from fairshift.report.closing import print_results
from fairshift.report.document import as_json, read_results
from fairshift.report.notices import TEMPLATES, Notices
from fairshift.report.verdict import VerdictWords
from fairshift.results.context import Privacy
from fairshift.results.verdict import Reason
from tests.report.pages import FAIR, Page, run_folder, tally
from tests.support.tables import ROLES, applicants

STORED = Path(__file__).parents[1] / "stored"


def test_every_code_and_reason_is_worded_in_one_place():
    codes = set(get_args(Code)) - {"verdict"}
    assert all((code in TEMPLATES) != hasattr(Notices, code) for code in codes)
    assert all(hasattr(VerdictWords, reason) for reason in get_args(Reason))


def test_a_folder_is_read_back_to_the_same_document():
    rows = applicants(900, groups=(1, 2, 3))
    rows.loc[:5, "sex"], rows.loc[6:8, "hired"] = 4, None
    audit = fairshift.audit(rows, **ROLES, score="skill", threshold=0, site="city", budget="eo=0.1")
    assert as_json(read_results(audit.folder)) == audit.metrics
    notices = dict(zip(audit.metrics["warnings"], audit.metrics["notices"], strict=True))
    assert notices["3 rows were left out: 'hired' is blank."] == {
        "code": "rows_left_out",
        "arguments": {"count": 3, "reason": "'hired' is blank"},
    }
    assert any(text.endswith("of a label: sex 4.") for text in notices)


@pytest.mark.parametrize(
    "path",
    [
        "format-1/finished",
        "format-2/finished",
        "format-2/others/adapted",
        "format-2/others/repaired",
    ],
)
def test_an_earlier_format_gets_a_status_and_keeps_its_own_words(path):
    stored, folder = json.loads((STORED / path / "metrics.json").read_text()), Path("old")
    shutil.copytree(STORED / path, folder)
    page, verdict = Page(folder), read_results(folder).budget
    assert verdict.met == stored["budget"]["met"]
    assert page.says("verdict").startswith(f"Budget {verdict.status}")
    assert stored["budget"]["summary"] in page.says("budget")
    assert all(warning in page.says() + page.says("budget") for warning in stored["warnings"])


def test_a_private_run_with_subjects_counts_people(capsys):
    privacy = Privacy(
        setting="simulation",
        secure=False,
        keys={},
        no_figures_by_site=None,
        epsilon=1,
        delta=1e-6,
        unit="person",
        spent={},
    )
    counts = np.stack([FAIR.rows - FAIR.selected, FAIR.selected], -1)
    noisy = NoisyTally.of_release(counts, 1)
    folder = run_folder({"a": noisy, "b": noisy}, budget="dp=0.05", privacy=privacy)
    print_results(folder)
    for text in capsys.readouterr().out, Page(folder).says() + Page(folder).says("groups"):
        assert "800 test people" in text and "People" in text
        assert "test rows" not in text and "Rows" not in text


def test_noisy_tallies_add_up_and_merge_with_their_noise():
    one = NoisyTally.of_release(np.full((3, 2, 2), 100.0), 3)
    assert (one + NoisyTally.of_release(one.released, 4)).noise_std.tolist() == [5, 5, 5]
    merged = one.merged([[0, 1], [2]])
    assert merged.noise_std == pytest.approx([3 * 2**0.5, 3])
    assert merged.rows.sum(1).tolist() == [800, 400]


def test_a_headline_gap_is_of_the_verdicts_groups_in_every_table():
    site = tally((500, 50, 500, 400), (500, 70, 500, 400), (2, 2, 3, 3))
    page = Page(run_folder({"a": site, "b": site}, "fmx", budget="dp=0.05", min_group=30))
    assert page.says("verdict").startswith("Budget partial: it does not cover “x”")
    assert "with it the gap in the share selected is 0.550" in page.says("verdict")
    assert (
        "The limit is on “f” and “m”. On the test rows, the gap in the share selected is 0.020"
        in page.says()
    )
    assert "Demographic parity gap 0.020" in page.says()
    assert {row[4][:5] for row in page.rows("sites")} == {"0.020"}
    assert "0.550 with all groups" in page.says("metrics")
