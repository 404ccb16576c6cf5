"""One compiled step for stacks of any size, and for seeds whose categories or knots differ.

PyTorch has no public way to say which sizes vary, so this file uses `torch._dynamo`. Should a
release change it, each size is compiled by itself, which takes 10 to 30 s each time.
"""

from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

import torch

from fairshift.client.batch import Batch
from fairshift.client.gradients import Tensors
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import Classifier, build

TRACING = {
    # A study has more methods and widths than the eight that PyTorch allows a function.
    # From torch 2.7 on, this name is an alias of `recompile_limit`.
    "cache_size_limit": 256,
    "force_parameter_static_shapes": False,
    "force_nn_module_property_static_shapes": False,
}


def allowed() -> AbstractContextManager[object]:
    try:
        config = torch._dynamo.config
        return config.patch({key: TRACING[key] for key in TRACING if hasattr(config, key)})
    except AttributeError:
        return nullcontext()


def mark(model: Classifier, weights: Tensors, batches: Batch) -> None:
    free = _sizes_from_rows(model.architecture.model_dump_json())
    marks: list[tuple[object, list[int]]] = [
        (value, [0, *free[name]]) for name, value in (*weights.items(), *batches.start.items())
    ]
    # The model's own weights go unused, and are checked all the same.
    own = model.state_dict(keep_vars=True)
    marks += [(own[name], [at - 1 for at in free[name]]) for name in own]
    rows = *batches.inputs, batches.cells, batches.labels, batches.importance
    by_site = batches.counts, *batches.instructions.values(), *batches.state.values()
    marks += [(each, [0, 1]) for each in rows] + [(each, [0]) for each in by_site]
    with suppress(AttributeError):
        for tensor, dimensions in marks:
            torch._dynamo.maybe_mark_dynamic(tensor, dimensions)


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
