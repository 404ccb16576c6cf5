"""The local step through `torch.compile`. PyTorch keeps the result on disk, for every process."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast
from unittest.mock import patch

import torch
from torch import Tensor

from fairshift.client.batch import Batch
from fairshift.client.gradients import Tensors
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.queries.training import Obstacle

if TYPE_CHECKING:
    from fairshift.client.training import Learner

Stepped = tuple[Tensors, Tensor]
Step = Callable[[Tensors, Batch, float], Stepped]
Result = TypeVar("Result")

LANES = 16
"""The numbers in the widest vector register."""
SMALL_MATRIX = 4096
"""Up to this many values, a generated loop beats the library's product."""
TRACING = {
    # A study has more methods and widths than the eight that PyTorch allows a function.
    # From torch 2.7 on, this name is an alias of `recompile_limit`.
    "cache_size_limit": 256,
    "force_parameter_static_shapes": False,
    "force_nn_module_property_static_shapes": False,
}
OPTIONS = {
    # The whole step then runs outside Python's lock, so that each core can take a stack.
    "cpp_wrapper": True,
    "cpp.threads": 1,
    "compile_threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
}


class Compiler:
    """Takes a stack's steps compiled, until it meets an `obstacle`."""

    def __init__(self) -> None:
        self.obstacle: Obstacle | None = None
        self.tried = False

    def run(self, learner: "Learner", loop: Callable[[Step], Result]) -> Result:
        """`loop` takes every step with the function that it is given, and may be called again."""
        if self.obstacle:
            return loop(learner.step)
        self.tried = True
        try:
            step = partial(_step, _compiled(), learner)
            with torch._dynamo.config.patch(TRACING), torch.no_grad():
                return loop(step)
        except Exception as error:
            # A fault of the method's own is raised again here, in its own words.
            result = loop(learner.step)
            self.obstacle = "compiler" if _lacks_compiler(error) else "method"
            reason = str(error).strip().partition("\n")[0]
            logging.getLogger("fairshift").warning(f"PyTorch did not compile the step: {reason}")
            return result


def _step(
    compiled: Callable[..., Stepped],
    learner: "Learner",
    weights: Tensors,
    batch: Batch,
    rate: float,
) -> Stepped:
    if batch.step == 0:
        # Code made for weights that are also the batch's `start` would not serve later steps.
        weights = {name: value.clone() for name, value in weights.items()}
        _free_sizes(learner, weights, batch)
    # Python's numbers would be built into the code, so those that change become tensors.
    number: Any = torch.tensor(batch.step)
    return compiled(learner, weights, replace(batch, step=number), batch.labels.new_tensor(rate))


def _free_sizes(learner: "Learner", weights: Tensors, batch: Batch) -> None:
    """One code serves stacks of any size, and the seeds whose categories or knots differ."""
    mark = torch._dynamo.maybe_mark_dynamic
    free = _sizes_from_rows(learner.model.architecture.model_dump_json())
    for name, value in (*weights.items(), *batch.start.items()):
        mark(value, [0, *free[name]])
    for name, own in learner.model.state_dict(keep_vars=True).items():
        mark(own, [at - 1 for at in free[name]])  # They go unused, and are checked all the same.
    rows = *batch.inputs, batch.cells, batch.labels, batch.importance, batch.counts
    for each in (*rows, *batch.instructions.values(), *batch.state.values()):
        mark(each, 0)


@cache
def _sizes_from_rows(architecture: str) -> dict[str, list[int]]:
    """The dimensions of each stacked weight that grow with the categories or the knots."""
    shape = Architecture.model_validate_json(architecture)
    larger = shape.model_copy(update={"slots": 2 * shape.slots, "knots": 2 * shape.knots})
    own, other = build(shape).state_dict(), build(larger).state_dict()
    return {
        name: [at + 1 for at, size in enumerate(value.shape) if size != other[name].shape[at]]
        for name, value in own.items()
    }


@cache
def _compiled() -> Callable[..., Stepped]:
    from torch._inductor.cpp_builder import get_cpp_compiler

    def step(learner: "Learner", *work: Any) -> Stepped:
        weights, losses = learner.step(*work)
        return {name: value.contiguous() for name, value in weights.items()}, losses

    get_cpp_compiler()  # It fails at once, where tracing would take seconds to get that far.
    # Left to guess which sizes vary, PyTorch would make code that depends on earlier runs.
    return torch.compile(step, fullgraph=True, dynamic=False, backend=_inductor)


def _inductor(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
    from torch._inductor.compile_fx import compile_fx
    from torch._inductor.decomposition import select_decomp_table

    if any(isinstance(one, Tensor) and one.is_cuda for one in inputs):
        return compile_fx(graph, inputs)
    aten, config = torch.ops.aten, cast(Any, torch.compiler.config)
    own: dict[Any, Any] = {aten.bmm.default: _product, aten.baddbmm.default: _offset_product}
    # Given as an argument, the table would switch the cache off. The tag tells it of `_product`.
    with (
        config.patch(cache_key_tag=inspect.getsource(_product)),
        patch.dict(select_decomp_table(), own),
    ):
        return compile_fx(graph, inputs, config_patches=OPTIONS)


def _product(left: Tensor, right: Tensor) -> Any:
    """A stack of small matrix products as a loop, which runs along whole vectors of columns."""
    from torch._inductor.inductor_prims import force_stride_order

    def stored(stack: Tensor) -> Any:
        """Row by row. Otherwise its values would be computed again in the innermost loop."""
        _, height, width = stack.shape
        return force_stride_order(stack, (height * width, width, 1))

    _, inner, columns = right.shape
    if inner * columns > SMALL_MATRIX:
        return NotImplemented
    if 1 in (inner, columns):
        return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)
    left = stored(left) if left.stride(-1) == 1 else stored(left.mT).mT
    right = stored(torch.nn.functional.pad(right, (0, -columns % LANES)))
    return stored((left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2))[..., :columns]


def _offset_product(offset: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    return scales.get("beta", 1) * offset + scales.get("alpha", 1) * torch.bmm(left, right)


def _lacks_compiler(error: BaseException | None) -> bool:
    from torch._inductor.exc import CppCompileError, InvalidCxxCompiler

    while error and not isinstance(error, CppCompileError | InvalidCxxCompiler):
        error = error.__context__
    return error is not None
