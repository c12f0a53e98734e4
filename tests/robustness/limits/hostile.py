"""Small files that ask for too much. Each case writes its files, and gives the words after `ingot build`."""

import json
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from command_support import OPSET, WEIGHTS, Word, add_model, make_model, node, save, value
from compiler.read.descriptions.describing import graph, weight, write
from graphs import Graph

Maker = Callable[[Path], Sequence[Word]]
RELU = {"op": "Relu"}


@dataclass(frozen=True)
class Case:
    limit: str | None  # its name in gen/base/limits.lua
    phrase: str
    make: Maker


def model(make: Callable[[], onnx.ModelProto], *flags: str) -> Maker:
    return lambda folder: [save(make(), folder), *flags]


def described(written: object, *flags: str) -> Maker:
    return lambda folder: [write(folder, graph=written), *flags]


def raw(name: str, contents: Callable[[], bytes], flag: str = "", size: int = 0) -> Maker:
    """The model, or the file of a flag. `size` pads it with a hole."""

    def make(folder: Path) -> list[Word]:
        (folder / name).write_bytes(contents())
        if size:
            os.truncate(folder / name, size)
        return [save(add_model(), folder), f"{flag}{folder / name}"] if flag else [folder / name]

    return make


def computing(grow: Callable[[Graph], str]) -> Maker:
    def make() -> onnx.ModelProto:
        g = Graph()
        g.output(grow(g))
        return g.model()

    return model(make)


def zeros(g: Graph, *shape: int) -> str:
    return g.op("ConstantOfShape", g.constant(shape))


def counting(g: Graph, count: int) -> str:
    return g.op("Range", *(g.constant(np.float32(bound)) for bound in (0, count, 1)))


def chain(g: Graph, first: str, length: int, step: Callable[[str], str]) -> str:
    for _ in range(length):
        first = step(first)
    return first


def large_tree() -> onnx.ModelProto:
    lists = "leaf_targetids tree_roots nodes_featureids nodes_trueleafs nodes_truenodeids nodes_falseleafs"
    attributes = {name: [0] for name in [*lists.split(), "nodes_falsenodeids"]}
    attributes |= dict.fromkeys(
        ("leaf_weights", "nodes_splits"), onnx.numpy_helper.from_array(np.float32([0]))
    )
    modes = onnx.numpy_helper.from_array(np.zeros((1 << 23) + 1, np.uint8))
    made = make_model(
        [node("TreeEnsemble", "x", "y", domain="ai.onnx.ml", n_targets=1, nodes_modes=modes, **attributes)]
    )
    made.opset_import.add(domain="ai.onnx.ml", version=5)
    return made


def square(g: Graph, side: int) -> str:
    row = counting(g, side)
    return g.op("Add", row, g.op("Unsqueeze", row, g.constant([1])))


def sparse(*sizes: int) -> onnx.ModelProto:
    made = make_model([node("Sum", " ".join(f"w{index}" for index in range(len(sizes))), "y")])
    for index, size in enumerate(sizes):
        values, indices = (
            numpy_helper.from_array(np.float32([5]), f"w{index}"),
            numpy_helper.from_array(np.int64([1])),
        )
        made.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return made


def call(name: str, inputs: str, outputs: str) -> onnx.NodeProto:
    return node(name, inputs, outputs, domain="local")


def with_functions(*bodies: Sequence[onnx.NodeProto]) -> onnx.ModelProto:
    """Calls the last of F0, F1 and so on, each of which goes from a to b."""
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("local", 1)]
    functions = [
        helper.make_function("local", f"F{n}", ["a"], ["b"], body, opsets) for n, body in enumerate(bodies)
    ]
    return make_model([call(f"F{len(bodies) - 1}", "x", "y")], functions=functions)


def twice(level: int) -> list[onnx.NodeProto]:
    return [call(f"F{level}", "a", "t"), call(f"F{level}", "t", "b")]


def in_both_branches(level: int) -> list[onnx.NodeProto]:
    branch = helper.make_graph([call(f"F{level}", "a", "t")], "branch", [], [value("t", None)])
    return [node("If", "a", "b", then_branch=branch, else_branch=branch)]


def doubling_functions(levels: int, width: int = 1, body: Callable[[int], list] = twice) -> Maker:
    return model(lambda: with_functions([node("Sum", "a " * width, "b")], *map(body, range(levels))))


def passed_down_twice() -> onnx.ModelProto:
    """Each function gives the next a subgraph that holds its own argument twice."""

    def choice(output: str) -> onnx.NodeProto:
        made = node("If", "a", output)
        for name in ("then_branch", "else_branch"):
            made.attribute.add(name=name, ref_attr_name="g", type=AttributeProto.GRAPH)
        return made

    doubled = helper.make_graph([choice("t")], "doubled", [], [value("t", None)])
    made = with_functions(
        [choice("b")], *([node(f"F{n}", "a", "b", domain="local", g=doubled)] for n in range(14))
    )
    leaf = helper.make_graph([node("Relu", "x", f"r{n}") for n in range(20)], "leaf", [], [value("r0", None)])
    made.graph.node[0].attribute.append(helper.make_attribute("g", leaf))
    return made


def nested_subgraphs(depth: int, op: str = "If") -> onnx.ModelProto:
    """The innermost reads the model's input. It is built in place, because copying limits the depth too."""
    made = make_model(
        [],
        [value("x"), value("go", [], TensorProto.BOOL), value("n", [], TensorProto.INT64)],
        [value("y0", None)],
    )
    inner = made.graph
    for level in range(depth):
        result = value(f"y{level + 1}", None)
        if op == "If":
            other = helper.make_graph([], "other", [], [value("x")])
            inner.node.append(node("If", "go", f"y{level}", else_branch=other))
            inner = inner.node[0].attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        else:
            inner.node.append(node("Loop", "n go x", f"y{level}"))
            inner = inner.node[0].attribute.add(name="body", type=AttributeProto.GRAPH).g
            inner.input.extend([value(f"i{level}", None, 0), value(f"c{level}", None, 0), value(f"v{level}")])
            inner.output.append(inner.input[1])
        inner.output.append(result)
    inner.node.append(node("Relu", "x", f"y{depth}"))
    return made


def growing_loops(depth: int, turns: int) -> onnx.ModelProto:
    """Loops inside one another, each with a value that grows, so that it has to be unrolled."""
    nodes = []
    for level in range(depth):
        inputs = [
            value("i", [], TensorProto.INT64),
            value("go", [], TensorProto.BOOL),
            value(f"v{level}", None),
        ]
        nodes.append(node("Concat", f"{'y' if nodes else 'v0'} x", f"longer{level}", axis=0))
        body = helper.make_graph(nodes, "body", inputs, [inputs[1], value(f"longer{level}", None)])
        nodes = [helper.make_node("Loop", ["turns", "", "x"], ["y"], body=body)]
        if level:
            body = nodes[0].attribute[0].g
            body.node[-1].input[:] = [f"v{level}", "y"]
    return make_model(nodes, initializers=[numpy_helper.from_array(np.int64(turns), "turns")])


def nested_blocks(depth: int, names: str = "n", **call: object) -> object:
    """Each block uses the next once for each letter of `names`."""
    uses = [[{"block": f"b{n + 1}", "name": name} | call for name in names] for n in range(depth - 1)]
    blocks = {
        f"b{n}": {"parameters": {"p": "text"}, "nodes": nodes} for n, nodes in enumerate([*uses, [RELU]])
    }
    return graph({"block": "b0"}, blocks=blocks)


def outside_its_folder(folder: Path) -> list[Word]:
    (folder / "w.bin").write_bytes(WEIGHTS.tobytes())
    weights = TensorProto(name="w", dims=[4], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value="../w.bin")
    return [save(add_model(weights), folder / "inner")]


def safetensors(header: bytes) -> bytes:
    return struct.pack("<Q", len(header)) + header


def npy(header: bytes) -> bytes:
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def open_batch() -> onnx.ModelProto:
    return make_model([node("Relu", "x", "y")], [value("x", ["n"])])


HUGE = "over the limit of 64.0 GiB"
GEARS = ("--input_shape=x:-1", "--dynamic_dims")
HUGE_ENTRY = {"w": {"dtype": "F32", "shape": [1 << 40], "data_offsets": [0, 0]}}

CASES = {
    "a model of 2 GiB": Case(
        "file_bytes", "external data", raw("net.onnx", lambda: b"\x08\x08", size=1 << 31)
    ),
    "millions of empty nodes": Case(
        "parser_extra_bytes",
        "far more parts",
        raw("net.onnx", lambda: b"\x08\x08\x3a\x80\x80\x80\x04" + b"\x0a\x00" * (1 << 22)),
    ),
    "a huge input": Case(
        "tensor_bytes", HUGE, model(lambda: make_model([node("Relu", "x", "y")], [value("x", [1 << 40])]))
    ),
    "a huge weight": Case(
        "tensor_bytes", HUGE, model(lambda: add_model(TensorProto(name="w", dims=[1 << 40], data_type=1)))
    ),
    "a large weight without data": Case(
        None, "0 bytes of data", model(lambda: add_model(TensorProto(name="w", dims=[1 << 33], data_type=1)))
    ),
    "a huge safetensor": Case(
        "tensor_bytes",
        HUGE,
        raw("w.safetensors", lambda: safetensors(json.dumps(HUGE_ENTRY).encode()), "--weights_file="),
    ),
    "a huge .npy": Case(
        "tensor_bytes",
        HUGE,
        raw(
            "x.npy",
            lambda: npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}"),
            "--const_input=x=",
        ),
    ),
    "a huge ConstantOfShape": Case(
        "tensor_bytes", "above the limit", computing(lambda g: zeros(g, 1 << 20, 1 << 20))
    ),
    "an input that doubles": Case(
        "tensor_bytes",
        "above the limit",
        computing(lambda g: chain(g, g.input(WEIGHTS), 40, lambda x: g.op("Concat", x, x, axis=0))),
    ),
    "a huge window": Case(
        "tensor_bytes",
        "above the limit",
        computing(
            lambda g: g.op("MaxPool", zeros(g, 1, 1, 2, 2), kernel_shape=[1 << 22] * 2, pads=[1 << 21] * 4)
        ),
    ),
    "17 axes": Case(
        "rank", "limit of 16", model(lambda: make_model([node("Relu", "x", "y")], [value("x", [1] * 17)]))
    ),
    "a large sparse tensor": Case("sparse_bytes", "when made dense", model(lambda: sparse(1 << 28))),
    "many sparse tensors": Case("sparse_growth", "when made dense", model(lambda: sparse(*[1 << 25] * 40))),
    "a Range of 2^31": Case("fold_elements", "up to 1073741824", computing(lambda g: counting(g, 1 << 31))),
    "a large ConstantOfShape": Case(
        "fold_elements", "1073741824 elements", computing(lambda g: zeros(g, 1 << 15, 1 + (1 << 15)))
    ),
    "an outer sum": Case("fold_elements", "1073741824 elements", computing(lambda g: square(g, 1 << 16))),
    "a constant that doubles": Case(
        "tensor_bytes",
        "above the limit",
        computing(lambda g: chain(g, g.constant(WEIGHTS), 40, lambda x: g.op("Concat", x, x, axis=0))),
    ),
    "a huge product": Case(
        "fold_work",
        "17179869184 operations",
        computing(lambda g: g.op("MatMul", *[zeros(g, 4096, 4096)] * 2)),
    ),
    "a long list of sizes": Case(
        "shape_values",
        "limit of 65536",
        computing(lambda g: g.op("Reshape", g.input(WEIGHTS), g.constant([1] * 65537))),
    ),
    "many empty slices": Case(
        "shape_values", "limit of 65536", computing(lambda g: g.op("Unique", zeros(g, 1 << 20, 0), axis=0))
    ),
    "samples in nine dimensions": Case(
        "sample_corners",
        "limit of 256",
        computing(
            lambda g: g.op(
                "GridSample",
                g.input(np.ones((1, 1, *[2] * 9), np.float32)),
                g.input(np.ones((*[1] * 10, 9), np.float32)),
            )
        ),
    ),
    "2^23 tests in a tree": Case("tree_nodes", "nodes_modes has more than 8388608", model(large_tree)),
    "2^32 boxes": Case(
        "boxes",
        "more than 4294967295 boxes",
        model(
            lambda: make_model(
                [node("NonMaxSuppression", "x s", "y")],
                [value("x", [1, 1 << 32, 4]), value("s", [1, 1, 1 << 32])],
            ),
            "--experimental_enable_jit_executor_v2=true",
        ),
    ),
    "huge seeded weights": Case(
        "fold_elements",
        "over the limit of 1073741824",
        described(graph({"op": "Add", "inputs": ["x", weight("w", 1 << 31)]}), "--seeded_weights"),
    ),
    "nested subgraphs": Case("nesting", "deeper than the limit of 32", model(lambda: nested_subgraphs(33))),
    "a function that calls itself": Case(
        "nesting", "does a function call itself?", model(lambda: with_functions(twice(0)))
    ),
    "functions that call each other": Case(
        "nesting", "does a function call itself?", model(lambda: with_functions(twice(1), twice(0)))
    ),
    "functions that double": Case("nodes", "500000 nodes", doubling_functions(30)),
    "functions that double in subgraphs": Case(
        "nodes", "500000 nodes", doubling_functions(15, body=lambda n: in_both_branches(n) + twice(n))
    ),
    "a subgraph that doubles as an argument": Case("nodes", "500000 nodes", model(passed_down_twice)),
    "wide functions that double": Case("connections", "5000000 inputs", doubling_functions(10, 10000)),
    "a long unrolled loop": Case("unrolled_turns", "shape", model(lambda: growing_loops(1, 4097))),
    "nested unrolled loops": Case("nested_unrolling", "unrolled", model(lambda: growing_loops(4, 128))),
    "deeply nested unrolled loops": Case("nested_unrolling", "unrolled", model(lambda: growing_loops(30, 2))),
    "external data elsewhere": Case(None, "outside the model's folder", outside_its_folder),
    "a description of 2 GiB": Case(
        "description_bytes", "over the limit of 16.0 MiB", raw("net.json", lambda: b"{", size=1 << 31)
    ),
    "a list of nodes of 2 GiB": Case(
        "description_bytes",
        "over the limit of 16.0 MiB",
        raw("keep.cfg", lambda: b"{", "--keep_dtype=", 1 << 31),
    ),
    "a large safetensors header": Case(
        "description_bytes",
        "over the limit of 16.0 MiB",
        raw("w.safetensors", lambda: struct.pack("<Q", 1 << 25) + b"{", "--weights_file=", 1 << 26),
    ),
    "nested JSON": Case(
        "json_nesting", "deeper than the limit of 1000", raw("net.json", lambda: b"[" * 100000)
    ),
    "a nested safetensors header": Case(
        None,
        "not JSON",
        raw("w.safetensors", lambda: safetensors(b'{"w":' + b"[" * 100000), "--weights_file="),
    ),
    "a block that uses itself": Case(
        None, "uses itself", described(graph({"block": "b"}, blocks={"b": {"nodes": [{"block": "b"}]}}))
    ),
    "nested blocks": Case("nesting", "deeper than the limit of 32", described(nested_blocks(33))),
    "blocks that double": Case("written_nodes", "over the limit", described(nested_blocks(30, "lr"))),
    "a huge repetition": Case(
        "written_nodes", "limit of 50000 nodes", described(graph(RELU | {"repeat": 10**12}))
    ),
    "repetitions of repetitions": Case(
        "written_nodes",
        "limit of 50000 nodes",
        described(
            graph(
                {"block": "b", "name": "{i}", "repeat": 1000},
                blocks={"b": {"nodes": [RELU | {"name": "{i}", "repeat": 1000}]}},
            )
        ),
    ),
    "computed repetitions": Case(
        "written_nodes", "limit of 50000 nodes", described(nested_blocks(3, "n", name="{i}", repeat="{1000}"))
    ),
    "a text that doubles": Case(
        "expansion_work",
        "values and names are over",
        described(nested_blocks(30, **{"with": {"p": "{p}{p}"}})),
    ),
    "nested brackets": Case(
        "expression_bytes", "limit of 256 bytes", described(graph(RELU | {"repeat": "{" + "(" * 9999 + "}"}))
    ),
    "many gears": Case(
        "gears", "1 to 100 choices", model(open_batch, *GEARS, ";".join(map(str, range(1, 102))))
    ),
    "a huge range": Case("range_bound", "2147483647", model(open_batch, f"--input_shape=x:1..{1 << 31}")),
    "a huge gear": Case("gear_size", "2147483647", model(open_batch, *GEARS, f"1;{1 << 31}")),
    "many jobs": Case("jobs", "256", model(add_model, "-j", "257")),
    "many threads": Case("threads", "1024", model(add_model, "--max_threads=1025")),
}
