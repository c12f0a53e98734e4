"""Finds the backend tests whose result has a shape that depends on their data. None has a frozen input."""

import onnx

import harness

BOUNDED = {"Compress", "NonMaxSuppression", "NonZero", "Slice", "TopK", "Unique"}
MAX_EXTENT = 100


def flags(graph: onnx.GraphProto) -> list[str]:
    """None for the other tests."""
    last = graph.node[-1]
    if len(graph.node) == 1 and last.op_type in BOUNDED:
        return [harness.PARTITIONING]
    if last.op_type == "Range" or _is_loop_of_computed_length(graph, last):
        return [harness.PARTITIONING, "--max_extent", f"{last.name or last.output[0]}={MAX_EXTENT}"]
    return []


def _is_loop_of_computed_length(graph: onnx.GraphProto, node: onnx.NodeProto) -> bool:
    """That is how ONNX expands Range."""
    return node.op_type == "Loop" and any(node.input[0] in other.output for other in graph.node)
