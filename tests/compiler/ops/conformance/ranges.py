"""Gives the axes of a backend test's inputs ranges. Copies with different axes share one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from compiler.ops.conformance import backend, freezing

# An input's place among those left for run time, and one of its axes.
Axis = tuple[int, int]
SPARE = 3


@dataclass(frozen=True)
class Variant:
    """Each symbol stands for some axes of one size, and ranges from `low` to a little above that."""

    label: str
    symbols: Mapping[str, Sequence[Axis]]
    low: int


@dataclass(frozen=True)
class Run:
    inputs: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]


def _prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """onnx.compose misses what a subgraph reads from outside."""
    for named in (*graph.input, *graph.output, *graph.initializer, *graph.value_info, *graph.node):
        named.name = named.name and prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _prefix(attribute.g, prefix)


class Case:
    """A backend test with its parameters as constants."""

    def __init__(self, name: str) -> None:
        self.model = onnx.load(backend.folder(name) / "model.onnx")
        graph, data_set = self.model.graph, backend.data_sets(name)[0]
        constants, frozen = {each.name for each in graph.initializer}, freezing.parameter_inputs(graph)
        given = {
            value.name: backend.read_tensor(data_set / f"input_{index}.pb")
            for index, value in enumerate(value for value in graph.input if value.name not in constants)
        }
        graph.initializer.extend(
            numpy_helper.from_array(given.pop(each), each) for each in sorted(frozen & {*given})
        )
        self.names, self.inputs = list(given), list(given.values())
        self.expected = [backend.read_tensor(data_set / f"output_{n}.pb") for n in range(len(graph.output))]
        del graph.value_info[:]
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")

    def size(self, axis: Axis) -> int:
        return self.inputs[axis[0]].shape[axis[1]]

    def alone(self) -> list[Variant]:
        axes = [(place, axis) for place, array in enumerate(self.inputs) for axis in range(array.ndim)]
        return [
            Variant(f"input{a[0]}axis{a[1]}", {f"n{a[0]}_{a[1]}": [a]}, min(self.size(a), 1)) for a in axes
        ]

    def together(self, parts: Sequence[Variant]) -> list[Variant]:
        """All of their axes: with one symbol for equal sizes, and with a symbol each."""
        axes = [axis for part in parts for own in part.symbols.values() for axis in own]
        shared = {f"s{size}": [a for a in axes if self.size(a) == size] for size in map(self.size, axes)}
        apart = {f"a{axis[0]}_{axis[1]}": [axis] for axis in axes}
        return (
            [Variant("shared", shared, int("s0" not in shared)), Variant("apart", apart, 0)] if axes else []
        )

    def flags(self, variants: Sequence[Variant]) -> list[str]:
        return [
            f"--dim={symbol}={variant.low}..{self.size(axes[0]) + SPARE}"
            for variant in variants
            for symbol, axes in variant.symbols.items()
        ]

    @staticmethod
    def fixing(variant: Variant, run: Run) -> list[str]:
        """The flags of a build for that run's shapes alone."""
        firsts = {symbol: axes[0] for symbol, axes in variant.symbols.items()}
        return [f"--dim={symbol}={run.inputs[place].shape[axis]}" for symbol, (place, axis) in firsts.items()]

    def ranged(self, variant: Variant) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        symbols = {axis: symbol for symbol, axes in variant.symbols.items() for axis in axes}
        del model.graph.input[:]
        for place, (name, array) in enumerate(zip(self.names, self.inputs, strict=True)):
            shape = [symbols.get((place, axis), size) for axis, size in enumerate(array.shape)]
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return model

    def joined(self, variants: Sequence[Variant]) -> onnx.ModelProto:
        """The names in each copy start with its label and a slash."""
        first, *others = models = [self.ranged(variant) for variant in variants]
        for model, variant in zip(models, variants, strict=True):
            _prefix(model.graph, f"{variant.label}/")
        for other in others:
            first.graph.MergeFrom(other.graph)
        return first

    def resized(self, variant: Variant, change: int) -> Run | None:
        """With each symbol changed within its range, if ONNX Runtime can run that."""
        inputs = list(self.inputs)
        for place, axis in (axis for axes in variant.symbols.values() for axis in axes):
            size = self.size((place, axis))
            inputs[place] = inputs[place].take(range(size and max(size + change, 1)), axis, mode="wrap")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        model = self.ranged(variant)
        try:
            # ONNX Runtime overlooks a condition that selects beyond the axis. NumPy and ingot do not.
            if (node := model.graph.node[0]).op_type == "Compress":
                np.compress(inputs[1], inputs[0], node.attribute[0].i if node.attribute else None)
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            return Run(inputs, session.run(None, dict(zip(self.names, inputs, strict=True))))
        except Exception:  # Its errors have no base of their own.
            return None
