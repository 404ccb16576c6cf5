"""Who counts as one person."""

import numpy as np
import pytest

import fairshift
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = pytest.mark.usefixtures("no_report")
ALIKE = {
    "zeros": lambda at: f"{at // 2:0{1 + 4 * (at % 2)}}",
    "case": lambda at: f"{('ab', 'AB')[at % 2]}{at // 2}",
    "powers": lambda at: f"{at + 1}e999",
    "marks": lambda at: f"1{'.,'[at % 2]}{at // 2:03}",
}


@pytest.mark.parametrize("identifier", ALIKE.values(), ids=ALIKE)
def test_identifiers_are_compared_as_text(identifier):
    applicants(300).assign(person=list(map(identifier, range(300)))).to_csv("a.csv", index=False)
    run = fairshift.train("a.csv", **ROLES, **QUICK, subject="person")
    assert not any(
        "Some people have several rows" in warning for warning in run.metrics["warnings"]
    )
    assert 30 < run.metrics["test"]["rows"] < 90


def parts(identifier, **settings):
    applicants(300).assign(person=list(map(identifier, range(300)))).to_csv("a.csv", index=False)
    plan = resolve(ROLES | {"data": "a.csv", "subject": "person", "clients": 1} | settings)
    return load_sites(plan.settings)[0].parts(0)


def test_stray_spaces_make_no_other_person_and_usual_identifiers_keep_their_parts():
    plain = parts(lambda at: f"P{at // 3:04}")
    np.testing.assert_array_equal(parts(lambda at: f"P{at // 3:04}{' ' * (at % 3)}"), plain)
    np.testing.assert_array_equal(parts(lambda at: f"P{at // 3:04}", reader_version=2), plain)


def test_a_stored_configuration_keeps_its_splits():
    assert len(set(parts(ALIKE["powers"], reader_version=2))) < 3
