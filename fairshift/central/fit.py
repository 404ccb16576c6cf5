"""The one training loop of the centralized methods, for one model."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairshift import seeds
from fairshift.central import torch_state
from fairshift.central.batch import PooledBatch
from fairshift.central.erm import Erm
from fairshift.central.objectives import fairness_loss
from fairshift.central.sources import Sources
from fairshift.errors import RunError
from fairshift.metrics.tally import Tally
from fairshift.models.classifier import seeded
from fairshift.models.layers import Inputs
from fairshift.models.trained import Trained
from fairshift.settings import cosine, earliness

SHRUNK_GAIN, FEW_STEPS = 700, 50
"""The shrunk model's parameters are in spreads of their prior, and have further to go."""


class PooledFit:
    """In the sequential form, `epochs` without L_fair are followed by as many of the head alone."""

    def __init__(self, method: Erm, sources: Sources, class_weights: np.ndarray) -> None:
        self.method, self.sources, self.class_weights = method, sources, class_weights
        self.model, self.settings = sources.model, sources.settings
        with seeded(seeds.derive(self.settings.seed, "method")):
            self.kept = method.start(sources)
        self.modules = nn.ModuleList([self.model, self.kept or nn.Module()])
        self.modules.to(next(self.model.parameters()))
        self.optimizer = torch.optim.AdamW(
            [{"params": module.parameters()} for module in self.modules],
            self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        self.best, self.best_loss = Trained(weights=self.model.weights(), chosen=0), math.inf

    def train(self, epoch: int) -> float:
        """One pass over the training rows, in an order that is the same for every method."""
        method, seed = self.method, self.settings.seed
        if epoch == method.epochs + 1:
            self.model.assign(self.best.weights)
            self.optimizer.state.clear()
            self.best_loss = math.inf
        order = self.sources.shuffled(seeds.stream(seed, "epoch", epoch))
        # Batches of about equal size: a last one of a single row would break a batch norm.
        count = max(1, min(math.ceil(len(order) / self.settings.batch_size), len(order) // 2))
        self.modules.train()
        self.model.encoder.train(epoch <= method.epochs)
        losses = []
        with seeded(seeds.derive(seed, "model", epoch)):
            for step, positions in enumerate(np.array_split(order, count)):
                loss = self._loss(positions, epoch, (epoch - 1 + step / count) / method.epochs)
                self.optimizer.zero_grad()
                loss.backward()
                if self.settings.shrunk:
                    self._shrink((epoch - 1) % method.epochs * count + step, method.epochs * count)
                self.optimizer.step()
                losses.append(loss.detach())
        mean = float(torch.stack(losses).mean())
        if not (math.isfinite(mean) and all(p.isfinite().all() for p in self.model.parameters())):
            raise RunError(f"Training diverged in epoch {epoch}. Try a lower learning_rate.")
        return mean

    def validate(
        self, epoch: int, rows: np.ndarray, cells: np.ndarray, weights: np.ndarray | None
    ) -> Tally:
        """Keeps the model if its cross-entropy + ω · L_fair on these rows is the lowest yet."""
        scores = self.model.scores(self.sources.features, rows)
        decisions = scores >= self.settings.threshold
        tally = Tally.of(
            scores, decisions, cells, (self.sources.groups,), histogram=False, weights=weights
        )
        loss = (tally.losses * self.class_weights).sum() / max(tally.rows.sum(), 1)
        weighed = None if weights is None else torch.tensor(weights)
        loss += float(
            self._fairness_term(torch.tensor(scores), torch.tensor(cells), epoch, weighed)
        )
        if self.settings.selection == "auto":
            epochs = self.method.epochs
            loss += earliness((epoch - 1) % epochs + 1, epochs) / max(len(rows), 1)
        if loss <= self.best_loss or self.settings.selection == "last":
            self.best, self.best_loss = Trained(weights=self.model.weights(), chosen=epoch), loss
        return tally

    def snapshot(self) -> dict[str, Any]:
        learned = torch_state.snapshot(self.modules, self.optimizer)
        return {"learned": learned, "best": self.best, "best_loss": float(self.best_loss)}

    def restore(self, stored: dict[str, Any]) -> None:
        torch_state.restore(stored["learned"], self.modules, self.optimizer)
        self.best, self.best_loss = Trained.model_validate(stored["best"]), stored["best_loss"]

    def _shrink(self, step: int, steps: int) -> None:
        """Adds the prior's slope, and sets the model's rate. Its noise grows with √steps."""
        group = self.optimizer.param_groups[0]
        rate = self.settings.learning_rate * SHRUNK_GAIN / math.sqrt(max(steps, FEW_STEPS))
        group["lr"] = rate * cosine(step + 1, steps)
        for weight in group["params"]:
            if weight.grad is not None:
                weight.grad.add_(weight.detach(), alpha=1 / len(self.sources.rows))

    def _loss(self, positions: np.ndarray, epoch: int, progress: float) -> Tensor:
        model, cells = self.model, self.sources.cells[positions]
        head_alone = epoch > self.method.epochs
        inputs = self.sources.inputs(positions)
        with torch.set_grad_enabled(not head_alone):
            representation = self._represent(inputs)
        batch = PooledBatch(
            positions=positions,
            labels=model.tensor(cells % 2 * 1.0),
            domains=model.tensor(self.sources.domains[positions]),
            weights=model.tensor(self.class_weights.ravel()[cells]),
            representation=representation,
            logits=model.logits(representation),
            represent=self._represent,
            head=model.logits,
            progress=progress,
        )
        loss = (batch.losses if head_alone else self.method.loss(batch, self.kept)).mean()
        if model.group_head is not None:
            loss = loss + model.group_losses(inputs, model.tensor(cells // 2)).mean()
        return loss + self._fairness_term(batch.logits.sigmoid(), model.tensor(cells), epoch)

    def _fairness_term(
        self, scores: Tensor, cells: Tensor, epoch: int, weights: Tensor | None = None
    ) -> Tensor | float:
        method = self.method
        if not method.fairness_weight or (method.sequential and epoch <= method.epochs):
            return 0.0
        gap = fairness_loss(scores, cells, self.sources.groups, self.settings.criterion, weights)
        return method.fairness_weight * gap

    def _represent(self, inputs: Inputs) -> Tensor:
        with torch_state.mixed_precision(inputs.values):
            return self.model.represent(inputs).to(inputs.values.dtype)
