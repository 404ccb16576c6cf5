"""The local steps through `torch.compile`. PyTorch keeps the machine code on disk."""

from __future__ import annotations  # The compiler cannot trace those of an inner function.

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from fairshift.client import dynamic_sizes
from fairshift.client.batch import Batch, one_of
from fairshift.client.gradients import Tensors
from fairshift.queries.training import Obstacle

if TYPE_CHECKING:
    from fairshift.client.training import Learner

Stepped = tuple[Tensors, Tensor]
Steps = Callable[[Tensors, Batch, float], Stepped]
Result = TypeVar("Result")

CPU_OPTIONS: dict[str, Any] = {
    # The steps then run outside Python's lock, so that each core can take a stack.
    "cpp_wrapper": True,
    "cpp.threads": 1,
    "compile_threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
}
COMPILER_ERRORS = "CppCompileError", "InvalidCxxCompiler", "NoCompiler"
"""By name, since PyTorch does not export its own."""


class NoCompiler(Exception):
    pass


class Compiler:
    """Takes a stack's steps compiled, until it meets an `obstacle`."""

    def __init__(self) -> None:
        self.obstacle: Obstacle | None = None
        self.tried = False
        self._in_one_call = True

    def run(self, learner: Learner, loop: Callable[[Steps, bool], Result]) -> Result:
        """`loop` takes every step with the function that it is given, and may be called again.

        Its second argument says whether that function may get several steps at once.
        """
        if self.obstacle:
            return loop(learner.steps, True)
        self.tried, in_one_call = True, self._in_one_call
        try:
            compiled = _compiled(next(learner.parameters()).is_cuda)
            with dynamic_sizes.allowed(), torch.no_grad():
                return loop(partial(_call, compiled, learner), in_one_call)
        except Exception as error:
            if in_one_call and not _lacks_compiler(error):
                # `torch.while_loop` is young, and refuses some losses that compile step by step.
                self._in_one_call = False
                return self.run(learner, loop)
            # A fault of the method's own is raised again here, in its own words.
            result = loop(learner.steps, True)
            self.obstacle = "compiler" if _lacks_compiler(error) else "method"
            reason = str(error).strip().partition("\n")[0]
            logging.getLogger("fairshift").warning(f"PyTorch did not compile the step: {reason}")
            return result


def _call(
    compiled: Callable[..., Stepped],
    learner: Learner,
    weights: Tensors,
    batches: Batch,
    rate: float,
) -> Stepped:
    if batches.step == 0:
        # Code made for weights that are also the batch's `start` would not serve later steps.
        weights = {name: value.clone() for name, value in weights.items()}
    dynamic_sizes.mark(learner.model, weights, batches)
    # Python's numbers would be built into the code, so those that change become tensors.
    first: Any = batches.cells.new_tensor(batches.step)
    return compiled(learner, weights, replace(batches, step=first), batches.labels.new_tensor(rate))


@cache
def _compiled(on_cuda: bool) -> Callable[..., Stepped]:
    compilers = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    if not (on_cuda or any(map(shutil.which, compilers))):
        raise NoCompiler("no C++ compiler was found")  # Tracing would take seconds to say so.
    # Left to guess which sizes vary, PyTorch would make code that depends on earlier runs.
    options = None if on_cuda else CPU_OPTIONS
    return torch.compile(_steps, fullgraph=True, dynamic=False, options=options)


def _steps(learner: Learner, weights: Tensors, batches: Batch, rate: Tensor) -> Stepped:
    """`Learner.steps`, as a loop that stays in the compiled code."""
    count, sites, _ = batches.cells.shape
    constants = {name: weights[name] for name in weights if name not in batches.start}

    def step(at: Any, learned: Tensors, total: Tensor) -> tuple[Any, Tensors, Tensor]:
        batch = one_of(batches, at)
        if count == 1:  # A loss can index by a number that came in, and not by a computed one.
            batch = replace(batch, step=batches.step)
        stepped, losses = learner.step({**constants, **learned}, batch, rate)
        return at + 1, {name: stepped[name].contiguous() for name in learned}, total + losses

    learned = {name: weights[name] for name in batches.start}
    total = batches.labels.new_zeros(sites, dtype=torch.float64)
    if count == 1:
        _, learned, total = step(0, learned, total)
    else:
        start = batches.cells.new_zeros(()), learned, total
        _, learned, total = torch.while_loop(lambda at, *_: at < count, step, start)
    return {**constants, **learned}, total


def _lacks_compiler(error: BaseException | None) -> bool:
    while error and type(error).__name__ not in COMPILER_ERRORS:
        error = error.__context__
    return error is not None
