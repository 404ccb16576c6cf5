"""Holders as objects in this process, behind as much of Ray as they use."""

import copy
import pickle
from contextlib import nullcontext
from functools import cached_property, partial
from types import SimpleNamespace

import ray

from fairshift.engines import launcher
from fairshift.engines.holders import Holders
from fairshift.engines.relay import ShardedEngine
from fairshift.sites import row_by_row
from fairshift.sites.cohort import Cohort
from fairshift.sites.loading import Source
from fairshift.tables.shares import Share
from tests.support.grid import LocalGrid


class Actor:
    """Whatever goes in or comes out is copied, as between processes."""

    def __init__(self, holder):
        self.holder, self.dead = holder, False

    def __getattr__(self, method):
        return SimpleNamespace(remote=partial(self._call, method))

    def _call(self, method, *arguments):
        if self.dead:
            return ray.exceptions.ActorDiedError()
        return pickle.dumps(getattr(self.holder, method)(*pickle.loads(pickle.dumps(arguments))))


class LocalRay:
    """`Simulation` goes through it too, with a `LocalGrid` in place of its process."""

    def __init__(self, monkeypatch, cores=2):
        self.actors, self.cores, self.engine = {}, cores, None
        for name in ("nodes", "remote", "get"):
            monkeypatch.setattr(ray, name, getattr(self, name))
        monkeypatch.setattr(ray, "put", copy.copy)
        monkeypatch.setattr(ray, "get_actor", lambda name: self.actors[name])
        # Python 3.11 has one lock for a cached property of all objects, which threads would share.
        for kind in (Source, Cohort, Share, row_by_row._File):
            for member in vars(kind).values():
                if isinstance(member, cached_property):
                    monkeypatch.setattr(member, "lock", nullcontext(), raising=False)
        simulation = launcher.Simulation
        monkeypatch.setattr(simulation, "start", lambda _: None)
        monkeypatch.setattr(simulation, "close", lambda _: setattr(self, "engine", None))
        monkeypatch.setattr(simulation, "_call", lambda *order: self.relay(*order))

    def nodes(self):
        return [{"NodeID": "ab" * 28, "Alive": True, "Resources": {"CPU": self.cores}}]

    def remote(self, kind):
        def create(name, *arguments):
            self.actors[name] = Actor(kind(*arguments))
            return self.actors[name]

        return SimpleNamespace(
            options=lambda name, **_: SimpleNamespace(remote=partial(create, name))
        )

    def get(self, answer):
        if isinstance(answer, Exception):
            raise answer
        return list(map(self.get, answer)) if isinstance(answer, list) else pickle.loads(answer)

    def relay(self, simulation, method, *arguments):
        if not self.engine:
            nodes = launcher.node_count(simulation.plan, simulation.sites)
            holders = Holders(simulation.plan, nodes, 0)
            self.engine = ShardedEngine(LocalGrid.simulating(nodes), 60, holders)
        result = getattr(self.engine, method)(*arguments)
        simulation.failures = self.engine.failures
        return result
