"""The choice of a device, with a pretended GPU: nothing here runs on CUDA."""

import os

import pytest
import torch

import fairshift
from fairshift.models.classifier import choose_device
from tests.support.tables import QUICK, ROLES


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    yield lambda: monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    if torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(False)


@pytest.mark.slow
def test_only_cuda_turns_on_deterministic_algorithms(pretend_gpu):
    pretend_gpu()
    assert choose_device("cpu").type == "cpu"
    assert not torch.are_deterministic_algorithms_enabled()
    assert choose_device("auto").type == "cuda"
    assert torch.are_deterministic_algorithms_enabled()
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] in (":4096:8", ":16:8")


def test_predict_keeps_to_the_cpu_if_the_run_did_and_needs_no_gpu(table, pretend_gpu, no_report):
    run = fairshift.train(table, device="cpu", **ROLES | QUICK)
    config = run.folder / "config.yaml"
    stored = config.read_text()
    config.write_text(stored.replace("device: cpu", "device: cuda"))
    scores = run.predict(table)["score"].tolist()
    config.write_text(stored)
    pretend_gpu()
    assert run.predict(table)["score"].tolist() == pytest.approx(scores, abs=1e-6)
    assert not torch.are_deterministic_algorithms_enabled()
