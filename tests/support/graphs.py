"""Builds ONNX graphs from arrays. Independent cases can share one graph, and so one build.

graph = Graph()
graph.output(graph.op("Relu", graph.op("Add", graph.input(x), graph.constant(w))))
outputs = harness.run(graph.model(), graph.arrays, tmp_path).outputs
expected = graph.reference()
"""

from collections.abc import Sequence

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NARROW_FLOATS = (np.dtype(np.float16), BFLOAT16)


def _widened(arrays: dict[str, np.ndarray], dtype: type) -> dict[str, np.ndarray]:
    floats = (*NARROW_FLOATS, np.dtype(np.float32))
    return {name: array.astype(dtype) if array.dtype in floats else array for name, array in arrays.items()}


class Graph:
    """Methods give the names of tensors. A node has the name of its first output."""

    def __init__(self, opset: int = 22) -> None:
        self.opset = opset
        self.inputs: dict[str, np.ndarray] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.outputs: list[str] = []

    @property
    def arrays(self) -> list[np.ndarray]:
        """The inputs' values, in the model's order."""
        return list(self.inputs.values())

    def input(self, array: np.ndarray, name: str = "") -> str:
        name = name or f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def constant(self, array: np.ndarray | Sequence[int] | int, name: str = "") -> str:
        name = name or f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def op(self, op: str, *inputs: str, name: str = "", **attributes: object) -> str:
        return self.op_with_outputs(op, 1, *inputs, name=name, **attributes)[0]

    def op_with_outputs(
        self, op: str, count: int, *inputs: str, name: str = "", **attributes: object
    ) -> list[str]:
        name = name or f"{op.lower()}{len(self.nodes)}"
        outputs = [name, *(f"{name}_{index}" for index in range(1, count))]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs

    def output(self, *names: str) -> None:
        self.outputs += names

    def model(self) -> onnx.ModelProto:
        return self._model(self.inputs, self.constants, self.outputs)

    def reference(self, names: Sequence[str] = ()) -> list[np.ndarray]:
        """ONNX Runtime's values of the outputs, or of other tensors, with the narrow floats as float32."""
        inputs, constants = (_widened(arrays, np.float32) for arrays in (self.inputs, self.constants))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        model = self._model(inputs, constants, names or self.outputs)
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)

    def reference_in_float64(self, names: Sequence[str] = ()) -> list[np.ndarray]:
        """The same from ONNX's NumPy evaluator, with every float as float64. Its windows are slow."""
        inputs, constants = (_widened(arrays, np.float64) for arrays in (self.inputs, self.constants))
        return ReferenceEvaluator(self._model(inputs, constants, names or self.outputs)).run(None, inputs)

    def _model(
        self, inputs: dict[str, np.ndarray], constants: dict[str, np.ndarray], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(
            self.nodes,
            "graph",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])
