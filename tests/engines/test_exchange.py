"""Waiting for replies, and sharing sites out over nodes."""

from importlib import import_module
from queue import Queue
from threading import Event, Semaphore, Thread
from types import SimpleNamespace

import pytest
from flwr.app import Error, Message

from fairshift.engines import launcher, waking
from fairshift.engines.exchange import exchange
from fairshift.errors import RunError
from fairshift.plan import resolve
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES


class Reply:
    def __init__(self, to):
        self.metadata, self.reply_to_message_id = self, to


class SlowGrid:
    """Each message is the number of looks after which its reply is there."""

    __module__, looks = "flwr.slow", 0
    push_messages = staticmethod(list)

    def pull_messages(self, awaited):
        self.looks += 1
        return [Reply(one) for one in awaited if one <= self.looks]


def test_an_exchange_ends_with_its_last_reply_or_its_time():
    grid = SlowGrid()
    assert [reply.reply_to_message_id for reply in exchange(grid, [3, 1], 60)] == [1, 3]
    assert grid.looks == 3
    assert len(exchange(SlowGrid(), [1, 10**9], 0.05)) == 1


def test_a_dead_worker_stops_a_simulation_where_a_failing_site_is_left_out(table):
    def lose(config, message, reply):
        if message.metadata.message_type != "train" or config["partition-id"]:
            return reply
        return Message(Error(0, "<class 'ray.exceptions.ActorDiedError'>:<''>"), reply_to=message)

    with pytest.raises(RunError, match="workers was lost"):
        LocalGrid.simulating(5, tamper=lose).serve(ROLES | QUICK | {"data": str(table)}, "run")


@pytest.mark.parametrize("cores", [1, 64])
def test_the_nodes_of_a_table_follow_the_work_and_not_the_machine(cores, monkeypatch):
    monkeypatch.setattr(launcher, "usable_cores", lambda: cores)
    plan = resolve({"batch_size": 32})
    counts = [launcher.node_count(plan, sites) for sites in (1, 5, 1_280, 100_000)]
    assert counts == [1, 2, 10, launcher.MOST_NODES]


def test_flowers_own_loop_takes_a_message_as_soon_as_it_is_pushed(monkeypatch):
    """Its waits last an hour here, so only a push can end one."""
    runtime = import_module(waking._RUNTIME)
    monkeypatch.setattr(runtime, "add_messages_to_queue", runtime.add_messages_to_queue)
    alarm, waiting, stop, queue, store = waking.Alarm(), Semaphore(0), Event(), Queue(), []
    monkeypatch.setattr(alarm, "wait", lambda _, wait=alarm.wait: (waiting.release(), wait(3600)))
    grid = SimpleNamespace(push_messages=store.extend)
    state = SimpleNamespace(get_message_ins=lambda **_: [store.pop()] if store else [])
    alarm.install()
    alarm.listen_to(grid)
    loop = Thread(target=runtime.add_messages_to_queue, args=(state, queue, {1: 0}, stop))
    loop.daemon = True
    loop.start()
    assert waiting.acquire(timeout=60)
    grid.push_messages(["message"])
    assert queue.get(timeout=60) == "message"
    stop.set()
    grid.push_messages([])
    loop.join(60)
    assert not loop.is_alive()
