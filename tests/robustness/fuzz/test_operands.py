"""Each operator with operands of shapes and types that may not fit: it is built, or refused by name."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from command_support import assert_failed, ingot, save
from robustness.fuzz.corpus import backend_models

DTYPES = tuple(map(np.dtype, ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")))


def single_nodes() -> dict[str, onnx.ModelProto]:
    """One of ONNX's node tests for each operator and choice of optional inputs."""
    chosen = {}
    for model in backend_models():
        node, *others = model.graph.node
        if node.input and not others and not any(each.HasField("g") for each in node.attribute):
            given = "".join("x" if name else "_" for name in node.input)
            chosen.setdefault(f"{node.op_type}-{given}", model)
    return chosen


def misfits(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    ranks = {(), (1,), shape[1:], shape[:-1], (2, *shape), (*shape, 2)}
    lengths = {
        (*shape[:axis], length, *shape[axis + 1 :])
        for axis, original in enumerate(shape)
        for length in (0, 1, original + 1)
    }
    return sorted((ranks | lengths) - {shape})


def with_misfits(model: onnx.ModelProto) -> onnx.ModelProto:
    """Repeats the node, each time with one operand in another shape or type."""
    graph = model.graph
    original = graph.node.pop()
    types = {value.name: value.type.tensor_type for value in graph.input}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for index, operand in enumerate(original.input):
        if not operand:
            continue
        right_shape = tuple(axis.dim_value for axis in types[operand].shape.dim)
        right_dtype = helper.tensor_dtype_to_np_dtype(types[operand].elem_type)
        forms = [(right_dtype, shape) for shape in misfits(right_shape)]
        for dtype, shape in forms + [(dtype, right_shape) for dtype in DTYPES]:
            name = "_".join(map(str, ("operand", index, dtype, *shape)))
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            )
            if operand in constants:
                values = np.resize(constants[operand], shape).astype(dtype)
                graph.initializer.append(numpy_helper.from_array(values, name))
            graph.node.append(original)
            node = graph.node[-1]
            node.name, node.input[index] = name, name
            node.output[:] = [output and f"{name}.{output}" for output in original.output]
    return model


MODELS = single_nodes()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long(but_one_in=5)
def test_operands_of_other_shapes_and_types(name, tmp_path):
    model = with_misfits(MODELS[name])
    graph = model.graph
    while graph.node:
        del graph.output[:]
        graph.output.extend(
            helper.make_empty_tensor_value_info(output)
            for node in graph.node
            for output in node.output
            if output
        )
        result = ingot("build", save(model, tmp_path), "--no_compile", "-o", tmp_path / "built")
        if result.returncode == 0:
            break
        assert_failed(result, 2)
        refused = set(re.findall(r"node '(\w+)'", result.stderr))
        assert refused, result.stderr
        for node in [node for node in graph.node if node.name in refused]:
            graph.node.remove(node)
