"""What child processes inherit, and what they ask of Ray."""

import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift.engines.cluster import gpu_share
from fairshift.engines.processes import Processes


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, "127.0.0.1,localhost"),
        ({"NO_PROXY": "a.test, b.test"}, "a.test,b.test,127.0.0.1,localhost"),
        (
            {"no_proxy": "a.test,localhost", "NO_PROXY": "b.test"},
            "a.test,localhost,b.test,127.0.0.1",
        ),
        ({"NO_PROXY": "*"}, "*"),
    ],
)
def test_the_users_exceptions_to_a_proxy_are_kept(own, expected, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, own.get(name, ""))
    with Processes() as processes:
        inherited = processes.environment
    assert inherited["no_proxy"] == inherited["NO_PROXY"] == expected
    assert urllib.request.proxy_bypass_environment("localhost", {"no": expected})


@given(st.integers(1, 5000), st.integers(1, 16))
def test_every_core_of_a_machine_with_gpus_gets_a_share_of_one(cores, gpus):
    share = gpu_share([{"CPU": 8}, {"CPU": cores, "GPU": gpus}, {}])
    assert 0 < share <= 1
    workers_on_one = 10_000 // round(share * 10_000)
    assert workers_on_one * gpus >= cores


def test_shares_worked_by_hand():
    assert gpu_share([{"CPU": 64}]) == 0
    assert gpu_share([{"CPU": 128, "GPU": 1}]) == 0.0078
    assert gpu_share([{"CPU": 3, "GPU": 2}]) == 0.5
    assert gpu_share([{"CPU": 2, "GPU": 8}, {"CPU": 8, "GPU": 2}]) == 0.25
