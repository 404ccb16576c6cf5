"""The stacked engine, the Flower path and a plain loop give one model."""

import json
import math
from contextlib import nullcontext

import numpy as np
import psutil
import pytest
import torch
from safetensors.numpy import load_file
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

import fairshift
from fairshift.client import network_worker
from fairshift.client.draws import TrainingRows, draw_batches
from fairshift.methods import FEDERATED, find_method
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.server.network import NetworkTrainer
from tests.support.grid import LocalGrid
from tests.support.tables import PLAIN_MODEL, QUICK, ROLES, applicants

pytestmark = pytest.mark.sweep
EXACT = ROLES | QUICK | {"site": "city", "precision": "float64"}


def weights_of(folder):
    return load_file(f"{folder}/model.safetensors")


def assert_same_weights(one, other, tolerance=1e-8):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_allclose(one[name], other[name], rtol=0, atol=tolerance, equal_nan=False)


def plain_wfds(plan):
    """WFDS from its description, on one-hot rows. Only the data and the draws are borrowed."""
    settings, method = plan.settings, plan.method
    aggregator = workflow.in_this_process(plan)
    setup = workflow.check(aggregator, plan)
    rows, (fit,) = (
        workflow.pooled_rows(aggregator, setup),
        NetworkTrainer(aggregator, plan, setup).fits,
    )
    numbers, slots = rows.features.values.shape[1], setup.shared_encoding.encodings[0].slots

    def written_out(values, codes):
        flags = one_hot(torch.tensor(codes).long(), slots).sum(-2)
        return torch.cat([torch.tensor(values), flags], -1)

    def encode(w, x):
        first = x @ torch.cat([w["encoder.0.weight"], w["encoder.0.table"]]) + w["encoder.0.bias"]
        return first.relu() @ w["encoder.2.weight"] + w["encoder.2.bias"]

    def head(w, z):
        return z.relu() @ w["head.1.weight"] + w["head.1.bias"]

    def phi(logits, y, a):
        total = 0 * logits.sum()
        for among in {"dp": [y >= 0], "eopp": [y == 1], "eo": [y == 0, y == 1]}[settings.criterion]:
            means = [logits[among & (a == g)].sigmoid().mean() for g in a[among].unique()]
            total = total + (max(means) - min(means) if means else 0)
        return total

    def kernel(p, q):
        distances = (p[:, None] - q[None]).square().sum(-1)
        return torch.exp(-distances / (2 * method.kernel_width**2 * p.shape[1])).mean()

    def loss(w, x, y, a, told, step):
        moved = x
        for _ in range(method.pgd_steps):
            moved = moved.detach().requires_grad_()
            (slope,) = torch.autograd.grad(phi(head(w, encode(w, moved)), y, a), moved)
            if method.perturb == "numeric":
                slope[:, numbers:] = 0
            moved = moved + method.pgd_step_size * slope.sign()
            moved = x + (moved - x).clamp(-method.pgd_radius, method.pgd_radius)
        z = encode(w, moved.detach())
        logits, on_logit = head(w, z), method.smoothing_layer == "logit"
        q = torch.tensor(told["reference"][step])
        if method.reference != "latent":
            q = encode(w, written_out(told["reference"][step], told["reference_codes"][step]))
            q = head(w, q) if on_logit else q
        p = logits if on_logit else z
        return (
            binary_cross_entropy_with_logits(logits[:, 0], y.double(), class_weights[y])
            + method.fairness_weight * phi(logits, y, a)
            + method.smoothing * (kernel(p, p) - 2 * kernel(p, q) + kernel(q, q))
        )

    counts = rows.counts[0, :, 0]
    per_label = torch.tensor(counts.sum(axis=(0, 1))).double()
    balanced = settings.class_weight == "balanced"
    class_weights = per_label.sum() / (2 * per_label) if balanced else torch.ones(2)
    weights = {name: torch.tensor(value) for name, value in fit.progress.weights.items()}
    for round_number in range(1, settings.rounds + 1):
        rate = settings.learning_rate * math.cos(math.pi * (round_number - 1) / 6) ** 2
        told, average = method.instruct({}, fit.federation, round_number), dict.fromkeys(weights, 0)
        for at, site in enumerate(setup.sites):
            own = {name: value.clone().requires_grad_() for name, value in weights.items()}
            optimizer = torch.optim.SGD(own.values(), rate, weight_decay=settings.weight_decay)
            client = TrainingRows([site], rows.starts[0, [at], 0], counts[[at]])
            for step, (chosen,) in enumerate(draw_batches(client, settings, round_number)[0]):
                cells, x = (
                    torch.tensor(rows.cells[chosen]),
                    written_out(*rows.features.take(chosen)),
                )
                optimizer.zero_grad()
                loss(own, x, cells % 2, cells // 2, told, step).backward()
                optimizer.step()
            for name in own:
                average[name] += own[name].detach() * counts[at].sum() / counts.sum()
        weights = average
    return {name: value.numpy() for name, value in weights.items()}


@pytest.mark.parametrize(
    "variant",
    [
        {"criterion": "dp", "pgd_radius": 0.2, "pgd_step_size": 0.1},
        {"criterion": "eo", "reference": "input", "class_weight": "balanced", "kernel_width": 0.5},
        {"criterion": "eopp", "smoothing_layer": "logit", "perturb": "all", "weight_decay": 0.01},
        {"criterion": "eo", "reference": "public.csv", "smoothing_layer": "logit", "pgd_steps": 0},
    ],
)
def test_stacked_wfds_equals_a_plain_loop_and_the_flower_path(variant):
    applicants(400, groups=("f", "m", "x")).to_csv("three_groups.csv", index=False)
    applicants(50, seed=5)[["degree", "years", "skill"]].to_csv("public.csv", index=False)
    settings = EXACT | PLAIN_MODEL | {"data": "three_groups.csv", "smoothing": 0.7} | variant
    settings["gap_scope"] = "site"
    fairshift.train(**settings, out="stacked")
    LocalGrid.simulating(3).serve(settings, "flower")
    assert_same_weights(weights_of("stacked"), plain_wfds(resolve(settings)))
    assert_same_weights(weights_of("stacked"), weights_of("flower"))


@pytest.mark.parametrize("method", FEDERATED)
def test_every_method_runs_unchanged_in_both_engines(method, table):
    settings = EXACT | {"data": str(table), "method": method, "folds": 2, "rounds": 4}
    settings |= {"budget": "eo=0.1"} if "budget" in find_method(method).model_fields else {}
    run = fairshift.train(**settings, out="stacked")
    LocalGrid.simulating(2).serve(settings, "flower")
    assert_same_weights(weights_of("stacked"), weights_of("flower"))
    assert run.metrics["test"]["rows"] == 600
    assert run.metrics["test"]["auroc"] > 0.6
    assert fairshift.load("flower").metrics["test"]["accuracy"] == run.metrics["test"]["accuracy"]


def test_the_size_of_a_stack_and_the_threads_change_nothing(table, monkeypatch):
    settings = EXACT | {"site": None, "clients": 7, "partition": "dirichlet:0.5", "folds": 3}
    settings |= {"budget": "dp=0.1", "smoothing": 0.3, "reference": "input", "pgd_steps": 1}
    whole = fairshift.train(table, **settings, out="whole")
    monkeypatch.setattr(network_worker, "STACK_ROWS", 5 * QUICK["batch_size"])
    monkeypatch.setattr(network_worker, "_threads_to_spare", lambda: nullcontext(3))
    chunked = fairshift.train(table, **settings, out="chunked")
    assert_same_weights(weights_of("whole"), weights_of("chunked"), 1e-12)
    expected = pytest.approx(whole.metrics["test"]["cross_entropy"], abs=1e-12)
    assert chunked.metrics["test"]["cross_entropy"] == expected


def test_a_fraction_of_the_sites_gets_one_message_a_round(table):
    settings = ROLES | QUICK | {"data": str(table), "clients": 5, "fraction": 0.4, "rounds": 6}
    settings["precision"] = "float64"  # In float32, the order of a sum shows in the weights.
    grids = [LocalGrid.simulating(5), LocalGrid.simulating(2)]
    for at, grid in enumerate(grids):
        grid.serve(settings, f"run{at}")
    trained = [m.metadata.dst_node_id for m in grids[0].sent if m.metadata.message_type == "train"]
    assert len(trained) == 2 * 6
    assert len(set(trained)) > 2
    assert_same_weights(weights_of("run0"), weights_of("run1"))


def test_a_users_encoder_with_batch_norm_trains_a_client_at_a_time(table):
    settings = EXACT | {"data": str(table), "encoder": "tests.support.encoders:with_batch_norm"}
    run = fairshift.train(**settings, out="stacked")
    LocalGrid.simulating(2).serve(settings, "flower")
    weights = weights_of("stacked")
    assert_same_weights(weights, weights_of("flower"), 1e-12)
    steps = weights["encoder.1.num_batches_tracked"]
    assert (steps.dtype, steps.shape, steps.item()) == (np.int64, (), 3 * 2)
    assert weights["encoder.1.running_var"].shape == (8,)
    assert run.predict(table)["score"].equals(run.predict(table)["score"])


@pytest.mark.parametrize(
    "shape", [{"model": "logistic"}, {"hidden": 4}, {"drop": ["degree", "city"]}]
)
def test_other_models_learn(shape, table):
    published = {"rounds": 15, "gap_scope": "site", "reference": "input"}
    run = fairshift.train(table, **ROLES | QUICK | shape | published)
    assert run.metrics["test"]["auroc"] > 0.75


def test_pgd_with_nothing_to_perturb_warns(table):
    run = fairshift.train(table, **ROLES | QUICK, drop=["skill", "years"])
    assert any("nothing to perturb" in warning for warning in run.metrics["warnings"])


def test_validation_selection_returns_the_best_round(table):
    settings = ROLES | QUICK | {"rounds": 12, "learning_rate": 3, "method": "fedavg"}
    last = fairshift.train(table, **settings, out="last")
    best = fairshift.train(table, **settings, selection="validation", out="best")
    lines = [json.loads(line) for line in (last.folder / "history.jsonl").read_text().splitlines()]
    seen = [line["validation"]["accuracy"] for line in lines[1:]]
    seen.append(last.metrics["validation"]["accuracy"])
    assert best.metrics["validation"]["accuracy"] == max(seen)
    assert seen[best.metrics["chosen"][0] - 1] == max(seen)


@pytest.mark.slow
def test_twenty_runs_keep_memory_flat_and_leave_no_child(table):
    process, sizes = psutil.Process(), []
    children = set(process.children(recursive=True))
    for seed in range(20):
        workflow.results_of(
            resolve(ROLES | QUICK | {"data": str(table), "seed": seed, "rounds": 1})
        )
        sizes.append(process.memory_info().rss)
    assert sizes[-1] - sizes[4] < 20e6
    assert set(process.children(recursive=True)) <= children
