"""Answering questions from encoded rows: tallies and local training, in stacks of bounded size."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise
from operator import itemgetter
from threading import Event

import numpy as np
import torch

from fairshift import seeds
from fairshift.client.batch import Batch, MixesSites
from fairshift.client.compiling import Compiler
from fairshift.client.draws import Stack
from fairshift.client.training import Learner
from fairshift.encoding.inputs import TableFeatures
from fairshift.encoding.rows import Rows
from fairshift.metrics.tally import Tally
from fairshift.models.classifier import Classifier, seeded
from fairshift.packing import Arrays
from fairshift.postprocessing.sums import Scored
from fairshift.protocol.answers import Answer
from fairshift.protocol.questions import Question
from fairshift.settings import Settings
from fairshift.sites.splits import Part

STACK_ROWS = 4096
STACK_VALUES = 4_000_000
"""A stack holds at most this many rows a step, and values in its terms, to stay near the cache."""
CUDA_FACTOR = 64

Shares = dict[int, Question]
"""A stack's work: by their positions, the questions that it serves, narrowed to its sites."""
Answers = list[tuple[int, Answer]]


@dataclass(frozen=True)
class Worker:
    settings: Settings
    loss: Callable[[Classifier, Batch], torch.Tensor] | None
    model: Classifier
    rows: Rows
    training_groups: int
    compiler: Compiler = field(default_factory=Compiler)
    _spare_models: list[Classifier] = field(default_factory=list)
    _mixes_sites: Event = field(default_factory=Event)

    def answer(self, questions: list[Question]) -> list[Answer]:
        """Each stack's total is added as it comes, so memory does not grow with the sites."""
        small, stacks = self.model.stackable and not self._on_cuda, self._stacks(questions)
        with (
            _threads_to_spare() if small else nullcontext(1) as threads,
            ThreadPoolExecutor(threads) as pool,
        ):
            done = self._answers(stacks, pool if min(threads, len(stacks)) > 1 else None)
            by_question = groupby(chain.from_iterable(done), itemgetter(0))
            return [Answer.sum(answer for _, answer in pieces) for _, pieces in by_question]

    def _answers(self, stacks: list[Shares], pool: Executor | None) -> Iterator[Answers]:
        # Compiling sets flags that every thread sees, so the stack that does it runs alone.
        compiles = any(one.compiled for one in stacks[0].values()) and not self.compiler.tried
        alone = int(compiles) if pool else len(stacks)
        for stack in stacks[:alone]:
            yield self._answer(stack, self.model)
        if pool:
            yield from pool.map(self._answer_in_thread, stacks[alone:])

    def _answer_in_thread(self, shares: Shares) -> Answers:
        try:
            model = self._spare_models.pop()
        except IndexError:
            model = deepcopy(self.model)
        answers = self._answer(shares, model)
        self._spare_models.append(model)
        return answers

    @property
    def _on_cuda(self) -> bool:
        return next(self.model.parameters()).is_cuda

    def _stacks(self, questions: list[Question]) -> list[Shares]:
        """Every site of every question in a line, cut into stacks of about equal size."""
        line = [(at, site) for at, question in enumerate(questions) for site in question.sites]
        count = -(-len(line) // min(map(self._largest_stack, questions)))
        if questions[0].compiled and len(line) > 2 * count + 1:
            count += count % 2  # Compiled stacks run side by side, and cores come in pairs.
        cuts = [len(line) * stack // count for stack in range(count + 1)]
        return [
            {
                at: questions[at].narrowed([site for _, site in own])
                for at, own in groupby(line[start:end], itemgetter(0))
            }
            for start, end in pairwise(cuts)
        ]

    def _largest_stack(self, question: Question) -> int:
        if question.round and not self.model.stackable:
            return 1
        factor = CUDA_FACTOR if self._on_cuda else 1
        sites = factor * STACK_VALUES // sum(map(math.prod, question.terms.values()))
        if question.round:
            sites = min(sites, factor * STACK_ROWS // self.settings.batch_size)
        return max(1, sites)

    def _answer(self, shares: Shares, model: Classifier) -> Answers:
        questions = list(shares.values())
        terms = [self._tally(question, model) for question in questions]
        if questions[0].round:
            trained = self._train(questions, model)
            end = 0
            for own in terms:
                start, end = end, end + len(own["rows"])
                own |= {name: term[start:end] for name, term in trained.items()}
        answers = list(map(Answer.of, questions, terms))
        answers[0].uncompiled = self.compiler.obstacle if questions[0].compiled else None
        return list(zip(shares, answers, strict=True))

    def _tally(self, question: Question, model: Classifier) -> Arrays:
        sites, groups = list(question.sites), len(question.thresholds)
        chosen, owners = self.rows.select(question.fold, sites, question.parts)
        model.assign(question.weights)
        features, cells, subjects = self.rows.features, self.rows.cells[chosen], self.rows.subjects
        scores, ruled = model.scores(features, chosen), Arrays()
        decisions = scores >= question.thresholds[cells // 2]
        weights = self.rows.weights_of(chosen)
        if question.rule or question.sums:
            people = None if subjects is None else subjects[chosen]
            scored = Scored(
                scores, cells, groups, model.memberships(features, chosen), weights, people
            )
            decisions, ruled = _by_rules(question, scored, owners // len(question.parts), decisions)
        places, shape = owners * 2 * groups + cells, (len(sites), len(question.parts), groups)
        tally = Tally.of(
            scores, decisions, places, shape, histogram=question.histograms, weights=weights
        )
        counts = self.rows.masses[question.fold, [self.rows.sites[s] for s in sites], Part.TRAIN]
        terms = {"rows": counts.sum(axis=(1, 2)), "tally": tally.sums} | ruled
        terms |= self._probed(question, model) if question.probe else {}
        return terms if tally.histogram is None else terms | {"tally/histogram": tally.histogram}

    def _probed(self, question: Question, model: Classifier) -> Arrays:
        probe, features, answers = question.probe, self.rows.features, []
        assert probe and isinstance(features, TableFeatures)
        for site in question.sites:
            own, _ = self.rows.select(question.fold, [site], question.parts)
            groups = self.rows.cells[own] // 2, len(question.thresholds)
            answers.append(
                probe.answer(model.scores, features, own, *groups, self.rows.weights_of(own))
            )
        return {f"probe/{name}": np.array([one[name] for one in answers]) for name in answers[0]}

    def _train(self, questions: list[Question], model: Classifier) -> Arrays:
        """Each site's `loss` and `change`."""
        if not self._mixes_sites.is_set():
            try:
                return self._train_stack(questions, model)
            except MixesSites:
                # A mean over the sites and a sum look alike, so no factor would mend both.
                self._mixes_sites.set()
                logging.getLogger("fairshift").warning(
                    f"The loss of {self.settings.method} is not one value for each site, so the "
                    "sites train one at a time, which is slower. End it with batch.mean(per_row)."
                )
        alone = [
            self._train_stack([question.narrowed([site])], model)
            for question in questions
            for site in question.sites
        ]
        return {name: np.concatenate([one[name] for one in alone]) for name in alone[0]}

    def _train_stack(self, questions: list[Question], model: Classifier) -> Arrays:
        sizes = [len(question.sites) for question in questions]
        sites = [site for question in questions for site in question.sites]
        folds = np.repeat([question.fold for question in questions], sizes)
        place = folds, [self.rows.sites[site] for site in sites], Part.TRAIN
        stack = Stack(
            sites,
            self.rows.starts[place],
            self.rows.masses[place][:, : self.training_groups],
            self.rows.line,
        )
        compiler = self.compiler if questions[0].compiled and model.stackable else None
        # Compiled code is made for one of the two shapes, and a stack may hold one fold or more.
        each = len(sizes) > 1 or (compiler and self.settings.folds)
        told = _repeated([one.instructions for one in questions], sizes if each else [1])
        before = _repeated([question.weights for question in questions], sizes)
        start = {
            name: model.tensor(before[name] if model.stackable else before[name][0].copy())
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        if model.stackable:
            start |= {name: model.tensor(before[name]) for name in model.buffer_names()}
        round_number = questions[0].round
        assert self.loss and round_number
        # A user's encoder may draw for itself, as dropout does.
        own_draws = seeds.derive(self.settings.seed, "model", round_number, sites[0])
        with nullcontext() if model.stackable else seeded(own_draws):
            trained, losses = Learner(model, self.loss).train_locally(
                start, self.rows.features, stack, told, self.settings, round_number, compiler
            )
        after = {name: value.cpu().numpy() for name, value in trained.items()}
        if not model.stackable:
            # Through the model, which also holds buffers and weights that are tied or frozen.
            model.load_state_dict(trained, strict=False)
            after = model.weights()
        rows = stack.counts.sum(axis=(1, 2))
        scale = rows.astype(self.settings.precision)
        with np.errstate(over="ignore", invalid="ignore"):  # Such a site is left out.
            changes = {
                f"change/{name}": ((after[name] - before[name]).T * scale).T for name in before
            }
        return {"loss": rows * losses} | changes


def _by_rules(
    question: Question, scored: Scored, owners: np.ndarray, decisions: np.ndarray
) -> tuple[np.ndarray, Arrays]:
    """The decisions, and each site's `sums`. The rows are in the order of their `owners`."""
    starts, answers = owners.searchsorted(np.arange(len(question.sites) + 1)), []
    for site, (start, end) in zip(question.sites, pairwise(starts), strict=True):
        own = scored[start:end]
        if rule := question.site_rules.get(site, question.rule):
            decisions[start:end] = own.decided(rule)
        answers.append([asked.answer(own) for asked in question.sums])
    return decisions, {
        f"sums/{at}/{name}": np.array([site[at][name] for site in answers])
        for at, first in enumerate(answers[0])
        for name in first
    }


@contextmanager
def _threads_to_spare() -> Iterator[int]:
    """Takes torch's threads from single operations, so that they can run a stack each.

    Operations this small gain little from threads, and run ten times slower when one of the
    threads has to wait for a busy core.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


def _repeated(items: list[Arrays], times: list[int]) -> Arrays:
    return {name: np.repeat([item[name] for item in items], times, axis=0) for name in items[0]}
