"""An ONNX graph under construction."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, ML_OPSET, IR_VERSION = 17, 2, 8
DOUBLE, WHOLE, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING

Value = str
"""The name of a tensor in the graph."""
Operand = Value | float | np.ndarray
"""A number or an array becomes a constant."""


class Graph:
    """`graph("Add", x, 1.0)` adds a node, and returns its output."""

    def __init__(self, reserved: Iterable[str]) -> None:
        """No value of its own gets one of the `reserved` names, which are a user's."""
        self._prefix, names = "fairshift/", list(reserved)
        while any(name.startswith(self._prefix) for name in names):
            self._prefix += "/"
        self._numbers = count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Operand, **attributes: object) -> Value:
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else None
        output = self._name()
        self._nodes.append(
            helper.make_node(operator, inputs, [output], None, None, domain, None, **attributes)
        )
        return output

    def column(self, vector: Value) -> Value:
        """From (row) to (row, 1)."""
        return self("Unsqueeze", vector, np.array([1]))

    def side_by_side(self, vectors: Sequence[Value]) -> Value:
        return self("Concat", *map(self.column, vectors), axis=1)

    def row_sums(self, matrix: Value) -> Value:
        return self("ReduceSum", matrix, np.array([1]), keepdims=0)

    def include(self, model: onnx.ModelProto, inputs: dict[str, Value]) -> dict[str, Value]:
        """Adds another graph, fed by these values. Returns its outputs, by their names there."""
        prefix = f"{self._name()}/"
        other = onnx.compose.add_prefix_graph(model.graph, prefix)
        for name, value in inputs.items():
            self._nodes.append(helper.make_node("Identity", [value], [prefix + name]))
        self._nodes += other.node
        self._constants += other.initializer
        return {one.name: prefix + one.name for one in model.graph.output}

    def finished(
        self, inputs: dict[str, int], outputs: dict[str, tuple[Value, int]]
    ) -> onnx.ModelProto:
        """Each input and output is a vector of the given type, with a place for each row."""
        named = [
            helper.make_node("Identity", [value], [name]) for name, (value, _) in outputs.items()
        ]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "fairshift",
            [helper.make_tensor_value_info(name, kind, ["N"]) for name, kind in inputs.items()],
            [helper.make_tensor_value_info(name, one[1], ["N"]) for name, one in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _constant(self, value: float | np.ndarray) -> Value:
        self._constants.append(numpy_helper.from_array(np.asarray(value), self._name()))
        return self._constants[-1].name

    def _name(self) -> Value:
        return f"{self._prefix}{next(self._numbers)}"
