"""A user's program, written against the first release. Its figures there are beside it."""

import json

import numpy as np
import torch
from torch import nn

import fairshift


class Everything(fairshift.FedAvg):
    """Overrides every step, and has fields whose names later became shared settings."""

    reads_training_tallies = True
    reads_histograms = True

    bins: int = 2
    weight: float = 0.5
    penalty: float = 0.1

    def start(self, federation):
        return {"mass": np.ones(len(federation.sites))}

    def instruct(self, state, federation, round_number):
        return {"tilt": np.array([[1.0, 1 + self.weight]] * len(federation.groups))}

    def loss(self, model, batch):
        values = batch.inputs.values.detach().requires_grad_()
        logits = model.logits(model.represent(batch.inputs._replace(values=values)))
        (slopes,) = torch.autograd.grad(logits.sum(), values, create_graph=True)
        size = sum(value.square().flatten(1).sum(1) for value in model.parameters())
        loss = batch.cross_entropy(logits, batch.instructions["tilt"]) + 1e-3 * size
        return loss + self.penalty * batch.mean(slopes.square().sum(-1))

    def update(self, state, federation, feedback):
        (mass,) = state.values()
        losses = feedback.by_site.losses.sum((1, 2)) / feedback.by_site.rows.sum((1, 2))
        mass = mass.copy()
        mass[feedback.replied] *= np.exp(self.bins * losses)
        return {"mass": mass}

    def shares(self, state, federation):
        return state["mass"] * super().shares(state, federation)

    def merit(self, federation, feedback):
        return feedback.validation.accuracy() - feedback.train.gap("dp")

    def thresholds(self, federation, feedback):
        assert feedback.train.histogram.sum() == feedback.train.rows.sum()
        return feedback.train.scores.sum(1) / feedback.train.rows.sum(1)


class Undeclared(fairshift.FedAvg):
    def objective(self, logits, batch):
        return batch.mean((logits.sigmoid() - batch.labels) ** 2)

    def update(self, state, federation, feedback):
        return {"seen": feedback.train.rows + feedback.by_site.rows.sum(0)}


class Decoding(fairshift.Erm):
    weight: float = 0.2

    def start(self, sources):
        return nn.Linear(sources.width, len(sources.names))

    def loss(self, batch, kept):
        guesses = nn.functional.cross_entropy(kept(batch.representation), batch.domains)
        return batch.domain_means(batch.losses)[1].max() + self.weight * guesses


def main(**more):
    shared = {"label": "hired", "sensitive": "sex", "site": "city", "precision": "float64"} | more
    brief = {"engine": "stacked", "rounds": 4, "local_steps": 2}
    cases = {"Everything": brief | {"bins": 3}, "Undeclared": brief, "Decoding": {"epochs": 2}}
    figures = {}
    for name, own in cases.items():
        run = fairshift.train("applicants.csv", method=f"release_1:{name}", **shared | own)
        scored = fairshift.load(run.folder).predict("applicants.csv")
        test = run.metrics["test"]
        figures[name] = [test["accuracy"], test["cross_entropy"], *scored["score"].head(3)]
    return figures


if __name__ == "__main__":
    print(json.dumps(main(), indent=1))
