"""What each mode does to a graph, in NumPy and independently of ingot's plan.

A node reads its float inputs rounded to one type, computes in float32, and rounds its result. Sums are
taken in float64, and the model refuses one whose order could matter.
"""

from collections.abc import Callable

import en_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from graphs import BFLOAT16, Graph

FLOAT32, FLOAT16, HIFLOAT8 = np.dtype(np.float32), np.dtype(np.float16), np.dtype(en_dtypes.hifloat8)
LARGEST = {FLOAT16: 65504.0, BFLOAT16: float.fromhex("0x1.fep127"), HIFLOAT8: 32768.0}
FLOATS = (FLOAT32, *LARGEST)

MIXED_TYPES = {"mixed_float16": FLOAT16, "mixed_bfloat16": BFLOAT16, "mixed_hif8": HIFLOAT8}
CUBE = {"Conv", "Gemm", "MatMul"}
WHITE = CUBE | {"MaxPool"}
BLACK = {"Pow", "ReduceSum"}


def _sum(terms: np.ndarray) -> np.ndarray:
    """Along the last axis. Every partial sum, in any order, must be a float32."""
    terms = terms.astype(np.float64)
    bound = np.abs(terms).sum(-1, keepdims=True)
    unit = np.ldexp(1.0, np.frexp(bound)[1] - 24)
    assert np.all(terms % unit == 0), "the order of this sum could matter"
    return terms.sum(-1).astype(np.float32)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _sum(a[..., None, :].astype(np.float64) * b.T)


def _conv(x: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(x, weights.shape[2:], (2, 3))
    rows = windows.transpose(0, 2, 3, 1, 4, 5).reshape(x.shape[0], *windows.shape[2:4], -1)
    return (_product(rows, weights.reshape(len(weights), -1).T) + bias).transpose(0, 3, 1, 2)


OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": _conv,
    "Div": np.divide,
    "Gather": lambda table, indices: table[indices],
    "Gemm": lambda a, b, c: _product(a, b) + c,
    "Less": np.less,
    "MatMul": _product,
    "MaxPool": lambda x, kernel_shape: sliding_window_view(x, kernel_shape, (2, 3)).max((4, 5)),
    "Mul": np.multiply,
    "Pow": lambda x, two: x * x,
    "ReduceSum": lambda x, last_axis: _sum(x)[..., None],
    "Relu": lambda x: np.maximum(x, np.float32(0)),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Transpose": np.transpose,
    "Where": np.where,
}


def _types(mode: str, op: str, own: np.dtype, followed: np.dtype | None) -> tuple[np.dtype, np.dtype]:
    """The type that a node reads, and the one that it stores."""
    if mode == "cube_fp16in_fp32out":
        return FLOAT16 if op in CUBE else FLOAT32, FLOAT32
    dtype = own
    if mode == "fp16" or (mode == "allow_fp32_to_fp16" and op in CUBE and own == FLOAT32):
        dtype = FLOAT16
    elif mode == "cube_hif8" and op in CUBE:
        dtype = HIFLOAT8
    elif mode in MIXED_TYPES and (op in WHITE or (op == "Gather" and followed is None)):
        dtype = own if mode == "mixed_bfloat16" and own != FLOAT32 else MIXED_TYPES[mode]
    elif mode in MIXED_TYPES and op not in BLACK and followed is not None:
        dtype = followed
    return dtype, dtype


def _convert(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.astype(np.float32).astype(dtype) if array.dtype in FLOATS and dtype in FLOATS else array


def _read(array: np.ndarray, dtype: np.dtype, is_constant: bool) -> np.ndarray:
    if array.dtype not in FLOATS:
        return array
    wide = array.astype(np.float32)
    if is_constant and dtype in LARGEST:
        wide = np.where(np.isfinite(wide), np.clip(wide, -LARGEST[dtype], LARGEST[dtype]), wide)
    return wide.astype(dtype).astype(np.float32)


def evaluate(graph: Graph, mode: str) -> tuple[list[np.ndarray], dict[str, str]]:
    """Gives the outputs, and the type in which each node stores its result."""
    values, constants = graph.inputs | graph.constants, set(graph.constants)
    declared = {name: array.dtype for name, array in values.items()}
    for node in graph.nodes:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        floats = [name for name in node.input if declared[name] in FLOATS]
        own = declared[floats[0]]
        if node.op_type == "Cast":
            declared[node.name] = helper.tensor_dtype_to_np_dtype(attributes["to"])
            values[node.name] = _convert(values[floats[0]], declared[node.name])
            continue
        if constants.issuperset(node.input):
            constants.add(node.name)
            read = stored = own
        else:
            followed = next((values[name].dtype for name in floats if name not in constants), None)
            read, stored = _types(mode, node.op_type, own, followed)
        operands = [_read(values[name], read, name in constants) for name in node.input]
        with np.errstate(all="ignore"):
            result = OPERATORS[node.op_type](*operands, **attributes)
            values[node.name] = _convert(result, stored)
        declared[node.name] = own if result.dtype in FLOATS else result.dtype
    with np.errstate(over="ignore"):
        outputs = [_convert(values[name], declared[name]) for name in graph.outputs]
    return outputs, {node.name: values[node.name].dtype.name for node in graph.nodes}
