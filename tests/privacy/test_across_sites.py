"""Audits and repairs of scores that lie at several sites."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import fairshift
from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.wire import from_content
from fairshift.errors import InputError
from tests.deploy.disclosure import ANYONE, name_everyone, plant
from tests.privacy.private_runs import noisy_values
from tests.privacy.traffic import masked_words
from tests.support.grid import LocalGrid
from tests.support.tables import ROLES, applicants

SITES = "bergen", "oslo", "tromso"
SCALES = {"chance": 0.5, "decile": 6, "points": 600, "narrow": 0.5, "huge": -3e15}
SCHEMA = {
    "numbers": {"chance": [0, 1], "points": [300, 850], "years": [4, 20]},
    "categories": {
        "decile": list(map(str, range(1, 11))),
        "sex": ["f", "m"],
        "hired": ["no", "yes"],
        "offer": ["0", "1"],
    },
}
RATES = "rows", "selection_rate", "true_positive_rate", "false_positive_rate", "accuracy"


def scored(rows, seed):
    table = applicants(rows, seed).drop(columns="city")
    chance = special.expit(1.6 * table["skill"] + 0.45 * (table["years"] - 12) + 0.1 * seed)
    return table.assign(
        chance=chance,
        decile=np.ceil(10 * chance).astype(int),
        points=(300 + 550 * chance).round().astype(int),
        narrow=0.5 + (chance - 0.5) / 1e4,
        huge=(chance - 0.8) * 1e16,
        offer=(chance > 0.6).astype(int),
        weight=1 + np.arange(rows) % 3,
    )


def written(folder, rows, sites=SITES):
    for seed, site in enumerate(sites):
        scored(rows + 100 * seed, seed).to_csv(folder / f"{site}.csv", index=False)
    return [folder / f"{site}.csv" for site in sites]


@pytest.fixture
def files(tmp_path):
    return written(tmp_path, 1500)


@pytest.fixture
def brief(monkeypatch):
    for module in ("across_sites", "site_folder"):
        monkeypatch.setattr(f"fairshift.pipeline.{module}.write_report", lambda _: None)


def pooled(files):
    return pd.concat([pd.read_csv(file).assign(site=file.stem) for file in files])


def rates(metrics):
    return [group[rate] for group in metrics["groups"].values() for rate in RATES]


def gap_and_share(run, file, **options):
    rows = run.predict(file, **options)
    selected = rows["prediction"] == "yes"
    return np.ptp(selected.groupby(rows["sex"]).mean()), selected.mean()


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("score", SCALES)
def test_under_masks_five_files_give_the_pooled_files_figures(tmp_path, score):
    files = written(tmp_path, 900, [*SITES, "alta", "voss"])
    rows, settings = pooled(files), ROLES | {"score": score, "threshold": SCALES[score]}
    one, several = (
        fairshift.audit(data, secure=data is files, **settings).metrics for data in (rows, files)
    )
    assert rates(several["test"]) == rates(one["test"])
    truth = roc_auc_score(rows["hired"], rows[score])
    assert several["test"]["auroc"] == pytest.approx(
        truth, abs=1e-12 if score == "decile" else 1e-4
    )
    assert several["sites"] == {}
    assert several["data"]["fingerprint"] == one["data"]["fingerprint"]
    assert (several["calibration"] is None) == (one["calibration"] is None)
    if score == "decile":
        assert several["score_bands"] == one["score_bands"]
    if score == "points":  # A value that few people have shares its bin with the next.
        assert several["score_bands"]["cuts"] == pytest.approx(one["score_bands"]["cuts"], abs=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ROLES | {"score": "points", "threshold": 600, "weight": "weight"},
        ROLES | {"prediction": "offer", "sensitive": ["sex", "degree"], "budget": "eo=0.1"},
        {"prediction": "hired", "positive": "yes", "favourable": "no", "sensitive": "sex"},
        {"score": "chance", "sensitive": "years:12", "budget": "ratio=0.8", "favourable": "0"},
    ],
)
def test_several_files_are_the_sites_of_the_pooled_one(files, settings):
    one = fairshift.audit(pooled(files), site="site", **settings).metrics
    several = fairshift.audit(files, **settings).metrics
    for key in ("impact_ratio", "accuracy", "auroc"):
        assert several["test"][key] == pytest.approx(one["test"][key], abs=1e-4)
    for kind in ("sites", "attributes"):
        assert list(several[kind]) == list(one[kind])
        for name, own in several[kind].items():
            assert rates(own) == pytest.approx(rates(one[kind][name]))
            assert own["auroc"] == pytest.approx(one[kind][name]["auroc"], abs=1e-3)
    assert (several["budget"] or {}).get("status") == (one["budget"] or {}).get("status")


@pytest.mark.slow
@pytest.mark.parametrize(
    "output",
    [{"score": name, "threshold": SCALES[name]} for name in ("chance", "decile", "points")]
    + [{"prediction": "offer"}, {"prediction": "offer", "score": "chance"}],
)
def test_with_little_noise_a_private_audit_is_the_exact_one(files, output):
    settings = ROLES | output | {"budget": "dp=0.1"}
    exact = fairshift.audit(pooled(files), **settings).metrics["test"]
    audit = fairshift.audit(files, schema=SCHEMA, epsilon=100, **settings)
    noisy = audit.metrics["test"]
    assert rates(noisy) == pytest.approx(rates(exact), rel=0.01)
    assert noisy["auroc"] == pytest.approx(exact["auroc"], abs=0.01)
    assert sum(own["test"] for own in audit.metrics["privacy"]["spent"].values()) == pytest.approx(
        1
    )
    assert (audit.passed, audit.metrics["data"]["fingerprint"]) == (False, "")
    assert "was not fitted on these rows" in (audit.folder / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{}, {"secure": True}, {"epsilon": 20, "schema": SCHEMA}])
@pytest.mark.parametrize("score", ["points", "decile"])
def test_a_repair_meets_its_budget_over_all_files_on_the_scores_own_scale(files, privacy, score):
    settings = ROLES | {"score": score, "threshold": SCALES[score], "budget": "dp=0.05"}
    run = fairshift.repair(files, **settings, **privacy)
    gap, share = gap_and_share(run, pooled(files))
    assert gap <= 0.05
    assert 0.3 < share < 0.7
    assert run.metrics["test"]["demographic_parity_gap"] == pytest.approx(gap, abs=0.003)
    assert not (run.folder / "sites").exists()


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{}, {"secure": True}, {"epsilon": 1, "schema": SCHEMA}])
def test_each_site_gets_its_own_capacity_and_limit(files, privacy):
    settings = ROLES | {"score": "points", "select": 0.2, "budget": "dp=0.03", "each_site": True}
    run = fairshift.repair({file.stem: pd.read_csv(file) for file in files}, **settings, **privacy)
    assert bool(json.loads((run.folder / "model.json").read_text())["site_rules"]) != bool(privacy)
    for file in files:
        own = fairshift.load(run.folder / "sites" / file.stem) if privacy else run
        gap, share = gap_and_share(own, file, site=None if privacy else file.stem)
        assert (gap <= 0.03, share) == (True, pytest.approx(0.2, abs=0.01))


@pytest.mark.slow
def allowing(column, files):
    policy = {"allow_audit": column}
    return LocalGrid([{"site": f.stem, "data": str(f), "folder": f.stem} | policy for f in files])


def test_a_site_lets_only_the_column_that_its_owner_names_be_audited(files, tmp_path):
    with pytest.raises(InputError, match="audit=years is not allowed here"):
        settings = ROLES | {"score": "years", "threshold": 12}
        allowing("chance", files).serve(settings, tmp_path / "audit", command="audit")


def test_the_shared_bins_give_no_one_persons_score_away(tmp_path):
    files = written(tmp_path, 200)
    grid = allowing("chance", files)
    grid.serve(ROLES | {"score": "chance"}, tmp_path / "audit", command="audit")
    answers = (from_content(one.content, FromNode).estimates.values() for one in grid.received)
    spreads = [one.values[0] for own in answers for one in own if "offsets" in one.values[0]]
    assert len(spreads) == 4 * len(files)
    for sums in spreads:
        offsets, rows = sums["offsets"].reshape(2, -1)
        assert not offsets[rows < 10].any()
    pooled_rows = sum(sums["histogram"].reshape(2, -1).sum(0) for sums in spreads[-3:])
    assert pooled_rows[pooled_rows == 1].sum() < 0.02 * pooled_rows.sum()


def test_deployed_sites_name_no_rare_group_and_get_the_repair(files, tmp_path):
    name_everyone(files[0])
    plant(files[0], "sex", rows=3)
    grid = allowing("Chance", files)
    grid.serve(ROLES | {"score": "chance"}, tmp_path / "audit", command="audit")
    groups = json.loads((tmp_path / "audit/metrics.json").read_text())["test"]["groups"]
    assert [(name, own["rows"]) for name, own in groups.items()][2:] == [("(rare groups)", 3)]

    settings = ROLES | {"score": "chance", "budget": "dp=0.05"}
    grid.serve(settings, tmp_path / "repair", command="repair")
    assert not any(
        ANYONE.search(one.content["fairshift"]["json"].encode()) for one in grid.received
    )
    (folder,) = (tmp_path / "oslo/runs").iterdir()
    own, shared = fairshift.load(folder), fairshift.load(tmp_path / "repair")
    assert own.predict(files[1]).equals(shared.predict(files[1]))
    assert own.metrics["test"]["accuracy"] == shared.metrics["sites"]["oslo"]["accuracy"]


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
def test_a_deployed_audit_is_masked_and_keeps_within_each_sites_limit(members, tmp_path):
    settings = ROLES | {"score": "points", "threshold": 600}
    grid = members(allow_audit="points")
    grid.serve(settings | {"secure": True}, tmp_path / "secure", command="audit")
    assert sum(masked_words(one) is not None for one in grid.received) == len(grid.received) - 3
    with pytest.raises(InputError, match="require_secure"):
        members().serve(settings, tmp_path / "plain", command="audit")

    private = settings | {"epsilon": 1, "schema": SCHEMA}
    grid = members(require_secure=False, max_epsilon=1.2)
    grid.serve(private, tmp_path / "first", command="audit")
    assert all(value for reply in grid.received[6:] for value in noisy_values(reply)[:1])
    refusals = {
        "past its max_epsilon": private,
        "Not ready.*max_epsilon": private | {"secure": True},
        "only runs with --epsilon": settings,
    }
    for refusal, asked in refusals.items():
        with pytest.raises(InputError, match=refusal):
            grid.serve(asked, tmp_path / "second", command="audit")
    spent = [Ledger(tmp_path / site / LEDGER, None, 1e-6).epsilon_spent() for site in SITES]
    assert spent == pytest.approx([1, 1, 1])
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"score": "points"}, "holds no probabilities"),
        ({"score": "chance", "site": "degree"}, "sites already"),
        ({"score": "chance", "delta": 1e-5}, "qualify --epsilon"),
        ({"score": "narrow", "epsilon": 1, "schema": SCHEMA}, "must have the column 'narrow'"),
        ({"prediction": "years", "epsilon": 1, "schema": SCHEMA}, "among the schema's categories"),
        (
            {"score": "chance", "epsilon": 1, "weight": "weight"},
            "(?s)weight has no bound.*--schema",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, settings, refusal):
    with pytest.raises(InputError, match=refusal):
        fairshift.audit(written(tmp_path, 50), **ROLES, **settings)


@pytest.mark.slow
def test_the_commands_take_several_files(cli, files):
    roles = "--label", "hired", "--sensitive", "sex", "--score", "chance", "--budget", "dp=0.05"
    assert cli("audit", *files, *roles, "--secure", "--out", "audit").status == 3
    assert cli("audit", "--config", "audit/config.yaml").status == 3
    assert cli("repair", *files, *roles, "--secure", "--each-site", "--out", "repair").status == 0
    assert cli("audit", files[0], "--against", "audit").status in (0, 3)


@pytest.mark.usefixtures("seeded_noise", "brief")
def test_noise_alone_misses_no_budget_and_a_clear_gap_does():
    def verdict(selected, budget="dp=0.05"):
        offer = np.r_[np.arange(3000) < 1500, np.arange(90) < selected].astype(int)
        rows = pd.DataFrame({"sex": ["m"] * 3000 + ["f"] * 90, "offer": offer})
        rows["hired"] = np.where(offer ^ (rows.index % 5 == 0), "yes", "no")
        asked = {"prediction": "offer", "budget": budget, "epsilon": 1, "schema": SCHEMA}
        audit = fairshift.audit(rows, **ROLES, **asked)
        assert audit.passed == audit.metrics["budget"]["met"]
        return audit.metrics["budget"]

    over = [one for one in map(verdict, [45] * 8) if not one["met"]]
    assert {(one["status"], one["reason"]) for one in over} == {("inconclusive", "too_noisy")}
    assert verdict(0)["reason"] == "over_limit"
    assert verdict(45, "ppv=0.05")["noise"] > 0.05
