"""Random graphs of quantised elementwise operators and moves have the bits of their unfused builds."""

import numpy as np
import pytest

import harness
from graphs import Graph

CURVES = ("Sigmoid", "Tanh", "HardSwish", "Relu", "LeakyRelu", "Neg", "Sqrt", "Reciprocal", "Identity")
WIDTH = 18


def random_graph(rng: np.random.Generator) -> Graph:
    """Every tensor is [rows, WIDTH, WIDTH]."""
    graph, x = Graph(), rng.standard_normal((5, WIDTH, WIDTH), np.float32)
    x.flat[:3] = np.nan, np.inf, -np.inf

    def rounded(name: str) -> str:
        dtype = (np.uint8, np.int8, np.uint8, np.int16)[rng.integers(4)]
        shape = (WIDTH,) if rng.random() < 0.1 else ()
        scale = graph.constant(np.float32(rng.choice([0.03125, 0.021, 0.07], shape)))
        zero = graph.constant(rng.choice([0, 100], shape).astype(dtype))
        levels = graph.op("QuantizeLinear", name, scale, zero)
        if rng.random() < 0.1:
            graph.output(levels)
        return graph.op("DequantizeLinear", levels, scale, zero)

    def part(name: str, first: int, end: int) -> str:
        return graph.op("Slice", name, *(graph.constant([value]) for value in (first, end, 2)))

    names = [rounded(graph.input(x))]
    for _ in range(30):
        a, b = (names[-min(rng.geometric(0.5), len(names))] for _ in range(2))
        kind = rng.integers(8)
        if kind < 3:
            name = graph.op(rng.choice(CURVES), a)
        elif kind < 6:
            name = graph.op(rng.choice(["Add", "Mul", "Sub", "Div"]), a, part(b, 1, 2) if kind == 5 else b)
        elif kind == 6:
            name = graph.op("Transpose", a, perm=[0, 2, 1])
        else:
            name = graph.op("Concat", part(a, 1, WIDTH), part(b, 0, 1), axis=2)
        names.append(rounded(name))
    read = {name for node in graph.nodes for name in node.input}
    graph.output(*(name for name in names if name not in read))
    return graph


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 32))]
)
def test_fusion_and_tables_keep_the_bits(tmp_path, seed):
    graph = random_graph(np.random.default_rng(seed))
    model = graph.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    fused, plain = (
        harness.build(model, tmp_path, flags=flags, optimisation="-O0").run(graph.arrays)
        for flags in (
            ["--dim", "rows=1..20" if seed % 2 else "rows=5"],
            ["--dim", "rows=5", "--max_fusion_size", "0"],
        )
    )
    for name, actual, expected in zip(graph.outputs, fused, plain, strict=True):
        harness.assert_same_bits(actual, expected, name)
