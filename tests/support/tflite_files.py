"""Writes TFLite files with the schema of TFLite Micro's package, and runs them there or in LiteRT.

net = Net(seed=1)
x = net.input((1, 8), "int8", scale=0.1, zero=3)
net.output(net.op("RELU", x))
expected = micro_results(net.bytes(), net.frames(10))
"""

import importlib
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

Frame = list[np.ndarray]
ARENA_BYTES = 1 << 23


@cache
def _oracle(module: str) -> Any:  # noqa: ANN401
    script = Path(__file__).with_name("setup") / "environment"
    folder = Path(subprocess.check_output([script, "tflite"], text=True).strip())
    sys.path += [str(path) for path in folder.glob("lib/python3*/site-packages") if str(path) not in sys.path]
    return importlib.import_module(module)


def schema() -> Any:  # noqa: ANN401
    return _oracle("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")


def filled(kind: str, **fields: object) -> Any:  # noqa: ANN401
    """One of the schema's tables."""
    table = getattr(schema(), kind + "T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    dtype: str
    scale: Any = None
    zero: int = 0


class Net:
    """A model in the making. New tensors and operators go to its latest subgraph."""

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.model = filled("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[filled("Buffer")])
        self.inputs: list[Tensor] = []
        self.subgraph()

    def subgraph(self) -> None:
        self.graph = filled("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: str,
        scale: Any = None,  # noqa: ANN401
        zero: int = 0,
        axis: int = 0,
        **fields: object,
    ) -> Tensor:
        index, code = len(self.graph.tensors), getattr(schema().TensorType, dtype.upper())
        stored = filled("Tensor", shape=list(shape), type=code, **({"name": f"t{index}"} | fields))
        if scale is not None and dtype != "float32":
            scales = np.atleast_1d(np.float32(scale))
            stored.quantization = filled(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[zero] * len(scales),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(stored)
        return Tensor(index, tuple(shape), dtype, scale, zero)

    def input(self, shape: Sequence[int], dtype: str, scale: float | None = None, zero: int = 0) -> Tensor:
        self.inputs.append(self.tensor(shape, dtype, scale, zero))
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, array: np.ndarray, scale: Any = None, zero: int = 0, axis: int = 0) -> Tensor:  # noqa: ANN401
        self.model.buffers.append(filled("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(
            array.shape, array.dtype.name, scale, zero, axis, buffer=len(self.model.buffers) - 1
        )

    def integers(self, values: object) -> Tensor:
        return self.constant(np.array(values, np.int32))

    def output(self, *tensors: Tensor) -> None:
        self.graph.outputs += [tensor.index for tensor in tensors]

    def node(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        kind: str = "",
        **options: object,
    ) -> None:
        """`kind` names the options' table. An operator that the format lacks is a custom one."""
        builtin = schema().BuiltinOperator
        number = getattr(builtin, op, builtin.CUSTOM)
        custom = op if number == builtin.CUSTOM else None
        code = filled(
            "OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127), customCode=custom
        )
        code.version = 2 if op == "BROADCAST_TO" else 1  # LiteRT lacks its first
        known = [(each.builtinCode, each.customCode) for each in self.model.operatorCodes]
        if (number, custom) not in known:
            self.model.operatorCodes.append(code)
        operator = filled(
            "Operator",
            opcodeIndex=[*known, (number, custom)].index((number, custom)),
            inputs=[tensor.index if tensor else -1 for tensor in inputs],
            outputs=[tensor.index for tensor in outputs],
        )
        if custom and options:
            operator.customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
        elif kind:
            operator.builtinOptionsType = getattr(schema().BuiltinOptions, kind + "Options")
            operator.builtinOptions = filled(kind + "Options", **options)
        self.graph.operators.append(operator)

    def op(
        self,
        op: str,
        *inputs: Tensor | None,
        shape: Sequence[int] | None = None,
        dtype: str = "",
        grid: tuple[float | None, int] | None = None,
        kind: str = "",
        **options: object,
    ) -> Tensor:
        """The result is like the first input, but for what is given. `grid` is a scale and a zero point."""
        first = inputs[0]
        assert first
        name = f"{op}_{len(self.graph.tensors)}"
        scale, zero = grid or (first.scale, first.zero)
        result = self.tensor(
            first.shape if shape is None else shape, dtype or first.dtype, scale, zero, name=name
        )
        self.node(op, inputs, [result], kind, **options)
        return result

    def bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder: Path) -> Path:
        path = folder / "net.tflite"
        path.write_bytes(self.bytes())
        return path

    def frames(self, count: int) -> list[Frame]:
        return [[draw(self.random, each.shape, each.dtype) for each in self.inputs] for _ in range(count)]


def draw(random: np.random.Generator, shape: Sequence[int], dtype: str) -> np.ndarray:
    """Narrow or wide, and off centre, so that deep networks tell the draws apart."""
    values = random.normal(random.uniform(-0.4, 0.4), random.uniform(0.05, 0.8), shape)
    if np.dtype(dtype).kind == "f":
        return (4 * values).astype(dtype)
    limits = np.iinfo(dtype)
    return np.round((values.clip(-1, 1) + 1) / 2 * (limits.max - limits.min) + limits.min).astype(dtype)


def micro_results(model: bytes, frames: Sequence[Frame]) -> list[Frame]:
    """Variables last from one frame to the next."""
    runtime = _oracle("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=ARENA_BYTES)
    interpreter.reset()
    count = schema().Model.GetRootAs(model).Subgraphs(0).OutputsLength()
    results = []
    for frame in frames:
        for index, array in enumerate(frame):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([interpreter.get_output(index).copy() for index in range(count)])
    return results


def litert_results(model: bytes, frames: Sequence[Frame]) -> list[Frame]:
    litert = _oracle("ai_edge_litert.interpreter")
    resolver = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    results = []
    for frame in frames:
        for port, array in zip(interpreter.get_input_details(), frame, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    return results
