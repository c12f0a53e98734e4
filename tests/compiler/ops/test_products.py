"""Einsum against NumPy, and the forms of Gemm and MatMul that ONNX's own tests leave out."""

import numpy as np

from compiler.ops.expectations import FLOATS, Cases

EQUATIONS = [
    ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 9, 5)),
    ("b a, a C", (2, 3), (3, 4)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...i->...i", (3, 2, 4, 3)),
    ("iij,jkk->ik", (3, 3, 2), (2, 4, 4)),
    ("ii", (4, 4)),
    (",i->i", (), (3,)),
    ("i,j,ij->", (3,), (4,), (3, 4)),
    ("ij,jk->ik", (3, 1), (4, 2)),
    ("ij,jk->ki", (3, 0), (0, 2)),
    ("ij,jk", (0, 3), (3, 2)),
]


def add_einsum(g, equation, shapes, dtype=np.float32):
    arrays = [g.normal(*shape, scale=4).astype(np.int64).astype(dtype) for shape in shapes]
    exact = np.einsum(equation, *(array.astype(np.int64) for array in arrays))
    g.expect(g.op("Einsum", *map(g.input, arrays), equation=equation), exact, dtype)


def test_einsum(tmp_path):
    g = Cases(12)
    for equation, *shapes in EQUATIONS:
        add_einsum(g, equation, shapes)
    for dtype in (np.float16, np.float64, np.int8, np.uint16, np.int64):
        add_einsum(g, "abi,ic->ca", [(2, 3, 4), (4, 5)], dtype)
    for _ in range(20):
        sizes = dict(zip("abcde", g.rng.integers(1, 5, 5), strict=True))
        terms = [
            "".join(g.rng.choice(list(sizes), g.rng.integers(1, 5))) for _ in range(g.rng.integers(1, 4))
        ]
        output = [letter for letter in g.rng.permutation(sorted(set("".join(terms)))) if g.rng.random() < 0.5]
        add_einsum(
            g, f"{','.join(terms)}->{''.join(output)}", [[sizes[letter] for letter in term] for term in terms]
        )
    g.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_gemm_and_matmul_in_every_type(tmp_path):
    g = Cases(13)
    for dtype in (*FLOATS, np.int32, np.uint64):
        a, b, c = (g.rng.integers(0, 5, shape) for shape in [(4, 3), (4, 5), (5,)])
        inputs = [g.input(array.astype(dtype)) for array in (a, b, c)]
        g.expect(g.op("Gemm", *inputs, transA=1, alpha=2.0, beta=3.0), 2 * a.T @ b + 3 * c, dtype)
        g.expect(g.op("MatMul", *inputs[1:]), b @ c, dtype)
    g.check(tmp_path, optimisation="-O0")


def test_refusals(tmp_path):
    g = Cases(12)
    x = g.random(2, 3)
    for equation in ("ij,jk", "i", "ii", "i..j", "ij->ii", "ij->k", "ij->i->j"):
        g.op("Einsum", x, equation=equation)
    g.op("Gemm", x, x, transB=1, broadcast=1)
    phrases = [
        "2 terms for 1 inputs",
        "'i' does not fit the shape [2, 3]",
        "i stands for both 2 and 3",
        "'i..j' must",
    ]
    g.assert_refused(tmp_path, [*phrases, "'ii' repeats", "'k' repeats", "'i->j' must", "removed in opset 7"])
