"""Finds the inputs of a backend test that a real model would hold as constants. Data is never among them."""

from collections.abc import Iterator

import onnx

REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

# The operands that are a shape, an axis, a size, a scale factor, a pad amount, a trip count or a mode switch.
PARAMETERS: dict[str, tuple[int, ...]] = {
    "AffineGrid": (1,),
    "BlackmanWindow": (0,),
    "CenterCropPad": (1,),
    "Col2Im": (1, 2),
    "ConstantOfShape": (0,),
    "CumProd": (1,),
    "CumSum": (1,),
    "DFT": (1, 2),
    "Dropout": (1, 2),
    "Expand": (1,),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "OneHot": (1,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
    **{f"Reduce{name}": (1,) for name in REDUCTIONS},
}

# How many leading operands give their elements to the result. The others give only a shape or a type.
OPERANDS_READ = {"CastLike": 1, "EyeLike": 0, "SequenceLength": 0, "Shape": 0, "Size": 0}


def parameter_inputs(graph: onnx.GraphProto) -> set[str]:
    nodes = list(_all_nodes(graph))
    producers = {name: node for node in nodes for name in node.output}
    pending = [
        name
        for node in nodes
        for position, name in enumerate(node.input)
        if position in PARAMETERS.get(node.op_type, ())
    ]
    reached = {""}
    while pending:
        name = pending.pop()
        if name not in reached and name in producers:
            pending += _sources(producers[name])
        reached.add(name)
    return {value.name for value in graph.input} & reached


def _sources(node: onnx.NodeProto) -> list[str]:
    results = [value.name for subgraph in _subgraphs(node) for value in subgraph.output]
    return [*node.input[: OPERANDS_READ.get(node.op_type)], *results]


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for subgraph in _subgraphs(node):
            yield from _all_nodes(subgraph)
