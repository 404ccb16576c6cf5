"""The choice of a device, with a pretended GPU: nothing here runs on CUDA."""

import os

import pytest
import torch

from fairshift.models.classifier import choose_device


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
