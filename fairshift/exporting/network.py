"""The model's own torch network as an ONNX graph.

Torch's tracing exporter makes it. That one is in every supported release, needs no further
package, and takes a fraction of a second. The result is then compared with the network.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.onnx import utils

from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.errors import InputError, one_line
from fairshift.exporting.graph import OPSET, WHOLE
from fairshift.models.classifier import Classifier
from fairshift.models.layers import Inputs

TOLERANCE = 1e-5
TRACED_ROWS, COMPARED_ROWS = 3, 64


class _Outputs(nn.Module):
    """From encoded rows to their scores, and to the groups' probabilities if those are wanted."""

    def __init__(self, network: Classifier, *, memberships: bool) -> None:
        super().__init__()
        self.network, self.memberships = network, memberships

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        shape = self.network.architecture
        values = given[0] if shape.numbers else given[0][:, :0]
        dtype = getattr(torch, shape.precision)
        inputs = Inputs(values.to(dtype), given[-1] if shape.slots else None)
        scores = self.network(inputs).double().sigmoid()
        if not (self.memberships and (head := self.network.group_head)):
            return (scores,)
        return scores, head(inputs).double().softmax(-1)


def traced(network: Classifier, encoding: Encoding, *, memberships: bool) -> onnx.ModelProto:
    """Its inputs are `values` and `codes`, and its outputs `scores` and perhaps `memberships`."""
    random = np.random.default_rng(0)
    example = _fed(encoding.sample(random, (TRACED_ROWS,)))
    outputs = ["scores", "memberships"] if memberships else ["scores"]
    file, rows = io.BytesIO(), encoding.sample(random, (COMPARED_ROWS,))
    try:
        # With gradients on, categories are summed without `embedding_bag`, which becomes a loop.
        with _further_operators(), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Outputs(network, memberships=memberships).eval(),
                tuple(map(torch.as_tensor, example.values())),
                file,  # type: ignore[arg-type]
                input_names=list(example),
                output_names=outputs,
                dynamic_axes={name: {0: "N"} for name in (*example, *outputs)},
                opset_version=OPSET,
                dynamo=False,
            )
        session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
        found = session.run(outputs, _fed(rows))
    except Exception as error:  # Neither library's errors share a narrower class.
        raise _refusal(network, one_line(str(error))[:400]) from error
    everyone = np.arange(len(rows))
    expected = network.scores(rows, everyone), network.memberships(rows, everyone)
    for own, exported in zip(expected, found, strict=False):
        if own is None or not np.allclose(own, exported, rtol=0, atol=TOLERANCE):
            raise _refusal(network, "its trace gives other scores than it does")
    return onnx.load_from_string(file.getvalue())


def _fed(features: TableFeatures) -> dict[str, np.ndarray]:
    arrays = {"values": features.values, "codes": features.codes.astype(np.int64)}
    return {name: array for name, array in arrays.items() if array.size}


def _refusal(network: Classifier, why: str) -> InputError:
    encoder = network.architecture.encoder
    what = f"The encoder {encoder}" if encoder else f"Under torch {torch.__version__}, this network"
    return InputError(f"{what} has no ONNX form ({why}). Serve it with `fairshift predict`.")


@contextmanager
def _further_operators() -> Iterator[None]:
    """Those that the networks use, and the exporter lacks."""
    forms: dict[str, Callable[..., object]] = {
        "aten::searchsorted": _searchsorted,
        "aten::diff": _diff,
        "aten::mT": lambda graph, matrix: graph.op("Transpose", matrix, perm_i=[1, 0]),
    }
    for name, form in forms.items():
        utils.register_custom_op_symbolic(name, form, OPSET)
    try:
        yield
    finally:
        for name in forms:
            utils.unregister_custom_op_symbolic(name, OPSET)


def _whole(graph: Any, number: int) -> object:
    return graph.op("Constant", value_t=torch.tensor([number]))


def _searchsorted(graph: Any, knots: object, values: object, *_: object) -> object:
    """The count of a number's knots that lie below each value."""
    knots = graph.op("Unsqueeze", knots, _whole(graph, 1))
    below = graph.op("Less", knots, graph.op("Unsqueeze", values, _whole(graph, 2)))
    return graph.op(
        "ReduceSum", graph.op("Cast", below, to_i=WHOLE), _whole(graph, 2), keepdims_i=0
    )


def _diff(graph: Any, values: object, *_: object) -> object:
    """Along the last axis."""
    first, second, last, end = (_whole(graph, at) for at in (0, 1, -1, 2**62))
    later = graph.op("Slice", values, second, end, last)
    return graph.op("Sub", later, graph.op("Slice", values, first, last, last))
