"""Builds the graphs that exporters write for masks, and reads from a manifest what became of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

import harness
from graphs import Graph

PARTITION = "--experimental_enable_jit_executor_v2=true"
RULES = {
    "index_to_gather",
    "index_put_to_mask",
    "mask_put_to_where",
    "mask_zero",
    "masked_reduce",
    "defer_extract",
}
ALL_OFF = ("--disable_rewrite", ",".join(sorted(RULES)), PARTITION)


class Masking(Graph):
    def __init__(self, opset: int = 22) -> None:
        super().__init__(opset)
        self.random = np.random.default_rng(0)
        self.expected_rules: list[set[str]] = []

    def floats(self, *shape: int, dtype: type = np.float32) -> np.ndarray:
        return self.random.standard_normal(shape).astype(dtype)

    def bools(self, *shape: int) -> np.ndarray:
        return self.random.random(shape) < 0.5

    def spoiled(self, where: np.ndarray, *row: int) -> np.ndarray:
        """Floats of the mask's shape and then the row's, with NaN, infinities and -0 where it is true."""
        x = self.floats(*where.shape, *row)
        x[where] = np.resize(np.array([np.nan, np.inf, -np.inf, -0.0, 1], np.float32), x[where].shape)
        return x

    def coordinates(self, mask: str) -> str:
        return self.op("Transpose", self.op("NonZero", mask), perm=[1, 0])

    def extract(self, x: str, mask: str) -> str:
        return self.op("GatherND", x, self.coordinates(mask))

    def assign(self, x: str, mask: str, value: str, row: Sequence[int] = (), **attributes: object) -> str:
        indices = self.coordinates(mask)
        shape = self.op("Gather", self.op("Shape", indices), self.constant([0]))
        shape = self.op("Concat", shape, self.constant(row), axis=0) if row else shape
        return self.op("ScatterND", x, indices, self.op("Expand", value, shape), **attributes)

    def expect(self, output: str, *rules: str) -> None:
        """Adds an output, on which exactly those rules must fire."""
        self.output(output)
        self.expected_rules.append(set(rules))

    def check(self, folder: Path, *flags: str, rounds: bool = False) -> harness.Result:
        """Compares the rules with those expected, and the values with ONNX Runtime's."""
        model = self.model()
        result = harness.run(model, self.arrays, folder, flags=flags)
        assert rules_by_output(model, result.manifest) == self.expected_rules
        assert_alike(result.outputs, self.reference(), self.outputs, rounds=rounds)
        return result


def assert_alike(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], labels: Sequence[str], *, rounds: bool
) -> None:
    for got, wanted, label in zip(actual, expected, labels, strict=True):
        if rounds and wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5, err_msg=label, strict=True)
        else:
            harness.assert_same_bits(got, wanted, label)


def all_nodes(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """With those of their subgraphs."""
    inner = [all_nodes(attribute.g.node) for node in nodes for attribute in node.attribute]
    return [*nodes, *(node for group in inner for node in group)]


def rules_by_output(model: onnx.ModelProto, manifest: dict) -> list[set[str]]:
    """The rules that are listed for kernels all of whose nodes lead to each output."""
    behind: dict[str, set[str]] = {}
    for node in model.graph.node:
        names = {each.name for each in all_nodes([node])}.union(
            *(behind.get(name, ()) for name in node.input)
        )
        behind |= dict.fromkeys(node.output, names)
    listed = [entry for entry in manifest["rewrites"] if entry["rule"] in RULES]
    return [
        {entry["rule"] for entry in listed if set(entry["nodes"]) <= behind[output.name]}
        for output in model.graph.output
    ]


def scalar_kernels(manifest: dict) -> list[list[str]]:
    return [kernel["nodes"] for kernel in manifest["kernels"] if kernel["tier"] == "scalar"]
