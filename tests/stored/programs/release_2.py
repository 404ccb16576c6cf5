"""A user's program, written against release 0.2. What it gave there is beside it."""

import json

import numpy as np

import fairshift

SCHEMA = {
    "numbers": {"skill": [-3, 3], "years": [4, 20]},
    "categories": {"sex": ["f", "m"], "hired": ["no", "yes"]},
}


class Momentum(fairshift.WfdsPenalty, fairshift.FedAvg):
    """It has fields whose names later asked for a rule, or chose a scope."""

    needs = {"training_tallies"}

    select: int = 2
    aim: str = "far"
    gap_scope: float = 0.5

    def advance(self, state, federation, weights, change):
        speed = {name: self.gap_scope * state.get(name, 0) + change[name] for name in change}
        return speed, {name: weights[name] + self.select * speed[name] for name in weights}


class Priced(fairshift.FedAvg):
    needs = {"training_tallies"}

    budget: str = "dp=0.1"

    def limit(self):
        return fairshift.Budget.parse(self.budget)

    def start(self, federation):
        return {"multipliers": np.zeros((1, 2, 2))}

    def instruct(self, state, federation, round_number):
        return {"prices": self.limit().prices(state["multipliers"], federation.cells)}

    def objective(self, logits, batch):
        prices = batch.by_cell(batch.instructions["prices"])
        return batch.cross_entropy(logits) + batch.mean(prices * logits.sigmoid())

    def update(self, state, federation, feedback):
        excess = self.limit().constraints(feedback.train.rates("dp")) - self.limit().gap
        return {"multipliers": (state["multipliers"] + excess).clip(0)}


def keys(value, path=""):
    """Every key that a program could read, less those named after sites, groups or inputs."""
    if not isinstance(value, dict) or path.endswith(("undefined", "versions", "intervals")):
        return {path}
    if path.endswith(("sites", "groups", "columns", "calibration", "distance", "keys")):
        value = {"*": next(iter(value.values()))} if value else {}
    return {path}.union(*(keys(own, f"{path}/{name}") for name, own in value.items()))


def main(**more):
    roles = {"label": "hired", "positive": "yes", "sensitive": "sex"}
    shared = roles | {"precision": "float64", "engine": "stacked", "rounds": 4} | more
    brief = shared | {"site": "city", "local_steps": 2}
    cases = {
        "own step": brief | {"method": "release_2:Momentum", "select": 3, "fairness_weight": 1},
        "own budget": brief | {"method": "release_2:Priced", "budget": "dp=0.2"},
        "default": brief,
        "constrained": brief | {"budget": "eo=0.2", "secure": True},
        "rule": brief | {"budget": "dp=0.1", "each_site": True},
    }
    runs = {name: fairshift.train("applicants.csv", **own) for name, own in cases.items()}
    scores = {name: list(run.predict("applicants.csv")["score"][:3]) for name, run in runs.items()}

    rows = runs["default"].predict("applicants.csv", reasons=1)
    runs["private"] = fairshift.train(
        rows, **shared, schema=SCHEMA, epsilon=100, clients=1, budget="dp=0.2"
    )
    runs["adapt"] = fairshift.adapt(runs["rule"], "applicants.csv", each_site=False)
    runs["repair"] = fairshift.repair(rows, **roles, score="score", budget="ratio=0.8")
    runs["audit"] = fairshift.audit(rows, **roles, against=runs["default"], budget="dp=0.9")
    assert runs["audit"].passed
    found = {name: sorted(keys(run.metrics)) for name, run in runs.items()}
    methods = {name: run.settings.get("method") for name, run in runs.items()}
    return {"scores": scores, "keys": found, "methods": methods}


if __name__ == "__main__":
    print(json.dumps(main()))
