"""One person moves a release by at most 1, from the file's cells to the sums before noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fairshift.client.private import PrivateHost
from fairshift.encoding.agreement import Agreement
from fairshift.plan import resolve
from fairshift.privacy.additive import Effects
from fairshift.protocol import releases
from fairshift.rules.rule import Rule
from fairshift.server.private.inputs import on_a_grid
from fairshift.sites.outline import Outline
from fairshift.sites.splits import Part
from tests.privacy.private_runs import PRIVATE, SCHEMA
from tests.support.tables import applicants

CITIES = ["Bergen", "Oslo", "Tromso"]
ROWS = applicants(40).astype(str).assign(person=[f"p{at // 2}" for at in range(40)])
NUMBERS = st.sampled_from(["", "?", "1e99", "-1e300", "inf", "1,5", "$7", "ten", "2020-01-01"])
NUMBERS |= st.floats(-50, 50).map(str)
ROW = st.fixed_dictionaries(
    {
        "skill": NUMBERS,
        "years": NUMBERS,
        "degree": st.sampled_from(["none", "MASTER", "", "7", "ｎｏｎｅ", "é"]),  # noqa: RUF001
        "sex": st.sampled_from(["f", "m", "M", "x"]),
        "hired": st.sampled_from(["yes", "no", "No", ""]),
    }
)
TWIN = ROWS.iloc[5].to_dict()
FEW = settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])


def any_questions(size, seed):
    """One of each kind, as a server might choose them to make the most of one row."""
    random = np.random.default_rng(seed)
    wide = 10.0 ** random.integers(-1, 4)

    def logits(*shape):
        return random.uniform(-wide, wide, shape)

    def rule():
        return Rule(threshold=0.5, cuts=random.random(2).tolist(), slopes=[1.0, 1.5])

    centre, scale = random.uniform(-10, 10, (2, size)) * random.choice([0.05, 1], (2, 1))
    about = {"scorer": releases.Scorer(label=logits(size, 1), group=logits(size, 2))}
    about["cells"] = 2, 2
    directions = random.uniform(-10, 10, (3, 4))
    return [
        releases.Spread(scale=scale),
        releases.Gradient(of="label", effects=logits(size, 3), centre=centre, scale=scale),
        releases.Gradient(of="group", effects=logits(size, 2), centre=centre, scale=scale),
        releases.Scores(**about, edges=logits(2, 6)),
        releases.Decisions(**about, rule=Rule(threshold=0.5, cuts=[0.2, 0.7])),
        releases.Turns(**about, start=rule(), end=rule(), steps=3),
        releases.Response(**about, rule=rule(), width=wide, directions=directions),
    ]


def sums_of(rows, seed, **forming):
    """For each site and part, the exact answer to each question."""
    rows.to_csv("rows.csv", index=False)
    plan = resolve(PRIVATE | {"data": "rows.csv", "seed": seed} | forming)
    grid = on_a_grid(Outline.of(plan.settings))
    host = PrivateHost.simulating(plan)
    worker = host.worker(Agreement(groups=["f", "m"], unseen_groups=[], encodings=[grid]))
    questions = any_questions(len(Effects(grid)), seed)
    everyone = [worker.people(site, [part]) for site in host.sites for part in Part]
    return [[question.sums(people) for question in questions] for people in everyone]


def assert_moved_by_at_most_one(added, seed, **forming):
    before = sums_of(ROWS, seed, **forming)
    after = sums_of(pd.concat([added, ROWS]), seed, **forming)
    moves = np.array(
        [
            [np.linalg.norm(new - old) for old, new in zip(*pair, strict=True)]
            for pair in zip(before, after, strict=True)
        ]
    )
    assert moves.max() <= 1 + 1e-12
    assert (moves.max(1) > 1e-9).sum() <= 1, "only one part of one site may change"
    return moves.max()


BY_CITY = {
    "site": "city",
    "schema": SCHEMA | {"categories": SCHEMA["categories"] | {"city": CITIES}},
}


@FEW
@given(ROW, st.sampled_from(CITIES), st.integers(0, 1000))
def test_one_row(row, city, seed):
    assert_moved_by_at_most_one(pd.DataFrame([row | {"city": city}]), seed, **BY_CITY)


@FEW
@given(st.lists(ROW, min_size=1, max_size=30), st.integers(0, 1000))
@example([TWIN | {"sex": "f"}, TWIN | {"sex": "m"}] * 20, 0)
def test_one_person_with_many_rows(rows, seed):
    added = pd.DataFrame(rows).assign(person="new")
    forming = {"subject": "person", "clients": 3, "partition": "dirichlet:0.2"}
    assert_moved_by_at_most_one(added, seed, **forming)


@pytest.mark.parametrize("seed", range(4, 8))
def test_a_row_that_another_site_has_too(seed):
    city = next(city for city in CITIES if city != TWIN["city"])
    assert_moved_by_at_most_one(pd.DataFrame([TWIN | {"city": city}]), seed, **BY_CITY)


def test_the_bound_is_reached():
    assert assert_moved_by_at_most_one(pd.DataFrame([TWIN]), 0, clients=1) == pytest.approx(1)


def test_a_question_cannot_probe_the_number_of_rows_by_its_shape():
    with pytest.raises(ValidationError, match="dimensions"):
        releases.Spread(scale=np.ones((20, 40)))
