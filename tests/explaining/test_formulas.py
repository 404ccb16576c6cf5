"""A scorer that is written by hand, so that every part of its score is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import chi2_contingency

from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput, TableFeatures
from fairshift.explaining.drivers import association, drivers
from fairshift.explaining.reasons import find_reasons
from fairshift.explaining.swaps import swaps
from fairshift.queries.importance import FEWEST_ROWS, Importance
from fairshift.queries.query import Request

THIRDS = [(-1.0, 1 / 3), (0.0, 1 / 3), (1.0, 1 / 3)]
ENCODING = Encoding(
    numeric=[
        NumberInput(name=name, mean=0, spread=1, blank_share=None, usual=THIRDS)
        for name in ("line", "bowl", "idle")
    ],
    categorical=[CategoryInput(name="kind", categories=["a", "b"], shares=[0.75, 0.25, 0])],
)
ROWS = 600


def terms(features):
    line, bowl, idle = features.values.T
    return np.stack([2 * line, bowl**2, 0 * idle, -1.2 * features.codes[:, 0]], 1)


def score(features, rows):
    return expit(terms(features)[rows].sum(1))


def parts(features):
    """Each term less its mean over the usual values, carried over to the score."""
    whole = terms(features).sum(1, keepdims=True)
    return expit(whole) - expit(whole - (terms(features) - [0, 2 / 3, 0, -0.3]))


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    groups = random.integers(2, size=ROWS)
    codes = random.random((ROWS, 1)) < np.where(groups, 0.45, 0.05)[:, None]
    return TableFeatures(random.uniform(-1.5, 1.5, (ROWS, 3)), codes.astype(np.int32)), groups


def probed(people, sites, share=1.0, weights=None):
    (features, groups), probe = people, Importance(swaps=swaps(ENCODING), share=share)
    rows, sizes = np.concatenate(sites), list(map(len, sites))
    stack = SimpleNamespace(
        request=Request(queries=[probe], sites=[], groups=2),
        holdings=SimpleNamespace(rows=SimpleNamespace(features=features)),
        scorer=SimpleNamespace(scores=score),
        rows=rows,
        cells=2 * groups[rows],
        weights=weights and weights(rows),
        by_site=lambda: map(slice, np.cumsum([0, *sizes[:-1]]), np.cumsum(sizes)),
    )
    total = {name: by_site.sum(0) for name, by_site in probe.compute(stack).items()}
    assert {name: value.shape for name, value in total.items()} == probe.shapes(stack.request)
    assert not probe.fault(total, [])
    assert probe.fault(total | {"moved": total["moved"] + 2 * total["mass"].sum()}, [])
    found = drivers(probe.swaps, total, ["x", "y"]).model_dump()
    return found, {one["name"]: one for one in found["inputs"]}


def test_sums_over_sites_give_the_pooled_rows_figures(people):
    features, groups = people
    found, inputs = probed(people, np.split(np.arange(ROWS), [0, 50, 400]))
    assert list(inputs) == ["line", "bowl", "kind", "idle"]
    named = [inputs[name] for name in ENCODING.names]
    assert [one["importance"] for one in named] == pytest.approx(abs(parts(features)).mean(0))
    gaps = parts(features)[groups == 0].mean(0) - parts(features)[groups == 1].mean(0)
    assert found["between"] == ["x", "y"]
    assert [one["score_gap"] for one in named] == pytest.approx(gaps)
    others = terms(features)[:, [0, 3]].sum(1)
    expected = [
        {"value": x, "score": pytest.approx(expit(others + x**2).mean())} for x, _ in THIRDS
    ]
    assert inputs["bowl"]["effect"] == expected
    assert inputs["kind"]["reveals"] > 0.4 > 0.1 > inputs["line"]["reveals"]


def test_a_sample_stands_for_its_site_and_is_never_of_few_rows(people):
    found, inputs = probed(people, np.split(np.arange(ROWS), [30]), share=0.3)
    assert found["rows"] == FEWEST_ROWS + 171
    exact = abs(parts(people[0])).mean(0)
    assert inputs["line"]["importance"] == pytest.approx(exact[0], rel=0.1)


def test_rows_count_by_their_weights(people):
    _, inputs = probed(people, [np.arange(ROWS)], weights=lambda rows: 2.0 * (rows < 100))
    assert inputs["line"]["importance"] == pytest.approx(abs(parts(people[0]))[:100, 0].mean())


def cramers_v(counts):
    return association(counts)[0]


def test_only_an_association_that_chance_hardly_gives_is_beyond_it():
    random = np.random.default_rng(0)
    tables = random.poisson([[10, 10, 10, 10], [4, 10, 12, 25]], (200, 2, 4))
    chances = np.array([chi2_contingency(one).pvalue for one in tables])
    found = np.array([association(one)[1] for one in tables])
    assert 20 < found.sum() < 180
    assert chances[found].max() < 0.001
    assert chances[~found].min() > 0.0008


@pytest.mark.parametrize("seed", range(5))
def test_cramers_v_follows_scipys_chi_squared(seed):
    counts = np.random.default_rng(seed).integers(1, 80, (2 + seed % 3, 6))
    (r, k), n = counts.shape, counts.sum()
    phi = chi2_contingency(counts, correction=False).statistic / n - (r - 1) * (k - 1) / (n - 1)
    sides = min(side - (side - 1) ** 2 / (n - 1) for side in (r, k))
    assert cramers_v(np.pad(counts, 1)) == pytest.approx(np.sqrt(phi / (sides - 1)))


def test_many_small_categories_do_not_look_telling_and_a_copy_does():
    random = np.random.default_rng(0)
    assert np.mean([cramers_v(random.poisson(3, (2, 100))) for _ in range(50)]) < 0.1
    assert cramers_v(np.diag([30, 500])) == pytest.approx(1)
    assert cramers_v(np.array([[5, 7], [0, 0]])) is None


def test_reasons_are_the_largest_terms_that_point_the_way_of_the_decision(people, monkeypatch):
    monkeypatch.setattr("fairshift.explaining.reasons.VALUES_AT_ONCE", 1000)
    features, _ = people
    decisions = score(features, np.arange(ROWS)) >= 0.5
    found = find_reasons(score, ENCODING, features, decisions, 4)
    for row, own in enumerate(parts(features)):
        sign = 1 if decisions[row] else -1
        wanted = [at for at in np.argsort(-sign * own) if sign * own[at] > 1e-12]
        names = [found[f"reason_{at}"][row] for at in range(1, 5)]
        effects = [found[f"reason_{at}_effect"][row] for at in range(1, 5)]
        assert names[: len(wanted)] == [ENCODING.names[at] for at in wanted]
        assert effects[: len(wanted)] == pytest.approx(own[wanted])
        assert np.isnan([*names[len(wanted) :], *effects[len(wanted) :]]).all()


def test_a_few_of_many_categories_stand_for_them_all():
    shares = 1 / np.arange(1, 301)
    shares = np.r_[shares / shares.sum(), 0]
    codes = CategoryInput(name="job", categories=list(map(str, range(300))), shares=list(shares))
    (swap,) = swaps(Encoding(categorical=[codes]))
    row = TableFeatures(np.empty((1, 0)), np.zeros((1, 1), np.int32))
    scores = swap.scores(lambda some, _: expit(some.codes[:, 0] / 100), row)
    assert len(swap.levels) < 20
    assert logit(swap.usual_score(scores)) == pytest.approx(shares @ np.arange(301) / 100, abs=0.03)
