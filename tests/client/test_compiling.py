"""A compiled run gives the uncompiled run's model, and goes on where it cannot compile."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import fairshift
from fairshift.client import compiling, dynamic_sizes, network_worker
from fairshift.errors import InputError
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.runs.journal import Journal
from fairshift.server.compiling import chooses_to_compile
from fairshift.studies.definition import Study
from fairshift.studies.jobs import expand
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES, applicants

SETTINGS = ROLES | QUICK | {"clients": 7, "precision": "float64"}
PLAIN = {"bins": 0, "server_optimizer": "average"}


class Branching(fairshift.FedAvg):
    def objective(self, logits, batch):
        return batch.cross_entropy(logits) * (2 if logits.mean().item() > 0 else 1)


class Scheduled(fairshift.FedAvg):
    def instruct(self, state, federation, round_number):
        return {"factors": 1 / np.arange(1.0, 1 + federation.settings.local_steps)[:, None]}

    def objective(self, logits, batch):
        with_step = batch.instructions["factors"][:, batch.step, 0]
        return batch.cross_entropy(logits) * with_step


def assert_same_model(one, other):
    found, expected = (load_file(f"{folder}/model.safetensors") for folder in (one, other))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-8)


def assert_compiled_alike(table, **settings):
    plain = fairshift.train(table, **SETTINGS | settings, compile=False, out="plain")
    run = fairshift.train(table, **SETTINGS | settings, compile=True, out="compiled")
    assert (plain.metrics["compiled"], run.metrics["compiled"]) == (False, True)
    assert_same_model(run.folder, plain.folder)
    return run


@pytest.fixture
def graphs(monkeypatch):
    """Each graph is traced as ever, and then run as it is."""
    traced, compile_ = [], torch.compile

    def trace_only(function, options=None, **how):
        return compile_(function, **how | {"backend": lambda one, _: traced.append(one) or one})

    monkeypatch.setattr(torch, "compile", trace_only)
    torch.compiler.reset()
    compiling._compiled.cache_clear()
    yield traced
    torch.compiler.reset()
    compiling._compiled.cache_clear()


@pytest.mark.slow
def test_one_graph_serves_every_step_stack_and_seed(table, graphs, monkeypatch):
    monkeypatch.setattr(network_worker, "STACK_ROWS", 4 * QUICK["batch_size"])
    method = {"method": "wfds", "pgd_steps": 0, "smoothing": 0.1, "fairness_weight": 0, "folds": 2}
    assert_compiled_alike(table, **method)
    fairshift.train(table, **SETTINGS | method | {"seed": 1, "clients": 4}, compile=True)
    assert len(graphs) == 1
    assert "while_loop" in graphs[0].code


@pytest.mark.slow
def test_fed_fatdm_compiles_with_blanks_among_the_numbers_that_it_moves(table, graphs):
    rows = applicants()
    rows.loc[::7, "skill"] = np.nan
    rows.to_csv(table, index=False)
    assert_compiled_alike(table, method="fed-fatdm", clients=4)
    assert len(graphs) == 1


@pytest.mark.slow
def test_a_loss_that_the_compiled_loop_refuses_is_compiled_step_by_step(table, graphs):
    assert_compiled_alike(table, **PLAIN, method=f"{__name__}:Scheduled")
    assert graphs
    assert "while_loop" not in graphs[-1].code


@pytest.mark.slow
def test_without_pytorchs_private_marks_each_size_is_compiled_by_itself(table, graphs, monkeypatch):
    monkeypatch.setattr(dynamic_sizes, "torch", SimpleNamespace())
    assert_compiled_alike(table, **PLAIN, method="fedavg")
    assert len(graphs) == 2  # Seven sites make stacks of three and of four.


@pytest.mark.slow
def test_a_loss_that_branches_on_its_rows_runs_uncompiled(table, graphs):
    settings = SETTINGS | PLAIN | {"method": f"{__name__}:Branching"}
    run = fairshift.train(table, **settings, compile=True, out="asked")
    assert any("cannot compile this method" in line for line in run.metrics["warnings"])
    assert_same_model(run.folder, fairshift.train(table, **settings).folder)


def test_without_a_compiler_a_run_says_so_and_resumes_uncompiled(table, monkeypatch, caplog):
    record, settings = Journal.record, SETTINGS | {"compile": True, "out": "run"}

    def stop(journal, line, state):
        record(journal, line, state)
        raise KeyboardInterrupt

    compiling._compiled.cache_clear()
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        patch.setattr(Journal, "record", stop)
        with pytest.raises(KeyboardInterrupt), caplog.at_level(logging.WARNING):
            fairshift.train(table, **settings)
    assert "C++ compiler" in caplog.text
    monkeypatch.setattr(compiling, "_compiled", lambda _: pytest.fail("It tried again."))
    run = fairshift.train(table, **settings, resume=True)
    assert not run.metrics["compiled"]
    assert any("needs a C++ compiler" in line for line in run.metrics["warnings"])
    assert_same_model(run.folder, fairshift.train(table, **SETTINGS).folder)


@pytest.mark.drill
@pytest.mark.parametrize(
    "settings",
    [
        {"method": "wfds", **PLAIN},
        {"method": "wfds", "criterion": "eo"},
        {"method": "wfds", "batches": "even_cells"},
        {"method": "fedprox", **PLAIN},
        {"method": "rule", "budget": "dp=0.1"},
    ],
)
def test_generated_code_agrees_in_both_engines_and_repeats_its_bytes(table, settings):
    run = assert_compiled_alike(table, **settings)
    again = fairshift.train(table, **SETTINGS | settings, compile=True)
    assert model_bytes(again.folder) == model_bytes(run.folder)
    LocalGrid.simulating(2).serve(run.settings, "flower")
    assert fairshift.load("flower").metrics["compiled"]
    assert_same_model("flower", run.folder)


def test_auto_compiles_long_work_only(table):
    plan = resolve(ROLES | {"data": str(table), "device": "cpu"})
    setup = workflow.check(workflow.in_this_process(plan), plan)
    assert not chooses_to_compile(plan, setup, deployed=False)
    repeated = replace(plan, repeats=1_000)
    assert chooses_to_compile(repeated, setup, deployed=False)
    assert not chooses_to_compile(repeated, setup, deployed=True)


def test_a_studys_runs_know_how_many_share_their_step():
    study = Study(settings={"data": "adult"}, grid={"method": ["fedavg", "wfds"]}, seeds=3)
    assert [job.plan.repeats for job in expand(study)[0]] == [3] * 6


@pytest.mark.parametrize("other", [{"method": "erm"}, {"secure": True}])
def test_compile_is_refused_where_it_would_do_nothing(table, other):
    with pytest.raises(InputError, match="compile=True would have no effect"):
        fairshift.train(table, **ROLES | other, compile=True)
