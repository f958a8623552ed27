"""An ONNX graph, written as arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

# Runtimes have read these versions since 2022.
_OPERATOR_SETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8


@dataclass
class Graph:
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        """An input is a `Value`, or a number or an array, which becomes a constant."""
        names = [self._value(item).name for item in inputs]
        result = Value(self, f"{operator.lower()}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def model(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> ModelProto:
        graph = helper.make_graph(self.nodes, "fedids", inputs, outputs, self.constants)
        operator_sets = [helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()]
        return helper.make_model(graph, opset_imports=operator_sets, ir_version=_IR_VERSION)

    def name(self, value: "Value", name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))

    def constant(self, array: np.ndarray | np.generic) -> "Value":
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return Value(self, name)

    def widened(self, given: Any) -> "Value":
        """From float32 to float64."""
        return self.node("Cast", given, to=TensorProto.DOUBLE)

    def _value(self, given: Any) -> "Value":
        """Fractions become float32, and whole numbers int64."""
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        return self.constant(array.astype({"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)))


@dataclass(frozen=True)
class Value:
    """A matrix in a graph, with one row for each flow."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.node(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def clip(self, low: float, high: float) -> "Value":
        return self.apply("Clip", float(low), float(high))

    def columns(self, chosen: Any) -> "Value":
        return self.apply("Gather", chosen, axis=1)

    def row_sums(self) -> "Value":
        return self.apply("ReduceSum", [1])

    def beside(self, other: "Value") -> "Value":
        return self.apply("Concat", other, axis=1)

    def softmax(self) -> "Value":
        return self.apply("Softmax", axis=1)

    def as_float(self) -> "Value":
        return self.apply("Cast", to=TensorProto.FLOAT)

    def where(self, condition: Any, otherwise: Any) -> "Value":
        """This value where the condition holds."""
        return self.graph.node("Where", condition, self, otherwise)
