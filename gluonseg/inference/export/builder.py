"""A builder of ONNX graphs in which each node is one expression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

OPSET = 18  # The first in which Resize has antialias.
END_INDEX = 2**31 - 1

type Signature = Mapping[str, Sequence[int | str] | None]
"""The shape of each float32 tensor. A string names a dynamic axis."""


class OnnxBuilder:
    """A string names a tensor. Other inputs become constants: float32 for a number, int64 for a list."""

    def __init__(self) -> None:
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(self, op: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add a node and return the name of its output."""
        name = output or f"{op}_{len(self.nodes)}"
        self.nodes.append((op, [self.to_tensor(value) for value in inputs], name, attributes))
        return name

    def to_tensor(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, np.ndarray | np.generic):
            value = np.array(value, np.int64 if isinstance(value, list | tuple) else np.float32)
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name

    def get_shape(self, x: str, start: int = 0, end: int | None = None) -> str:
        """Return ``x.shape[start:end]`` as a tensor."""
        return self.add("Shape", x, start=start, end=end)

    def get_length(self, x: str, axis: int) -> str:
        """Return ``[x.shape[axis]]`` as a tensor."""
        return self.get_shape(x, axis, axis + 1 or None)

    def concat(self, *vectors: Any) -> str:
        return self.add("Concat", *vectors, axis=0)

    def cast(self, x: str, dtype: type) -> str:
        from onnx import helper

        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def create_model(self, name: str, inputs: Signature, outputs: Signature) -> Any:
        """Return the ``onnx.ModelProto``, without the constants that no node reads."""
        from onnx import TensorProto, helper, numpy_helper

        nodes = [
            helper.make_node(op, args, [output], output, **attrs) for op, args, output, attrs in self.nodes
        ]
        input_infos, output_infos = (
            [helper.make_tensor_value_info(key, TensorProto.FLOAT, shape) for key, shape in signature.items()]
            for signature in (inputs, outputs)
        )
        # This selects the oldest IR version that supports the opset, which older runtimes can read.
        model = helper.make_model_gen_version(
            helper.make_graph(nodes, name, input_infos, output_infos),
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        used_names = {key for node in nodes for key in node.input}
        model.graph.initializer.extend(
            numpy_helper.from_array(array, key) for key, array in self.constants.items() if key in used_names
        )
        return model
