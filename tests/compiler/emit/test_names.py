"""Whatever a model calls its nodes and tensors stays text in the C, and never collides with other names."""

import re

import numpy as np
import pytest

import harness
from command_support import ROOT
from graphs import Graph

HOSTILE = [
    "*/ int injected; /*",
    "/* nested",
    "line\n#error injected\n",
    "carriage\rreturn",
    "splice\\",
    "trigraph??/",
    'quote"); injected("',
    "%s %1 %",
    "${name} $1",
    "KERNEL@ OPERANDS@ PART@1 p.status",
    "clang-format off",
    "right\u202eto left",
    "größe",
    "名前",
    "漢字",
    "0",
    "int",
    "_",
    "a.b",
    "a/b",
    "a_b",
    "a_b_2",
    "x" * 5000 + "1",
    "1" + "x" * 5000,
    "/ " * 100,
]
# What the templates add to a kernel's name for its helpers.
TEMPLATES = "".join(path.read_text() for path in (ROOT / "templates" / "kernels").rglob("*.in"))
ENDINGS = sorted({"operands", *re.findall(r"\$\{name\}_([a-z]+)", TEMPLATES)})
ROLES = ["input", "constant", "node"]


def network(names, role):
    """One kernel for each name, which belongs to its input, its weights, or its node and buffer."""
    graph, random = Graph(), np.random.default_rng(0)
    for size, name in enumerate(names, 2):
        own = dict.fromkeys(ROLES, "") | {role: name}
        x, w = (random.integers(-9, 9, size).astype(np.float32) for _ in range(2))
        total = graph.op(
            "Add", graph.input(x, own["input"]), graph.constant(w, own["constant"]), name=own["node"]
        )
        graph.output(graph.op("Neg", total), total)
    return graph


def check(graph, folder, **options):
    program = harness.build(graph.model(), folder, optimisation="-O0", **options)
    for actual, expected in zip(program.run(graph.arrays), graph.reference(), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return program


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(("compiler", "weights"), [("gcc", "inline"), ("clang", "incbin")])
def test_hostile_names(tmp_path, role, compiler, weights):
    graph = network(HOSTILE, role)
    program = check(graph, tmp_path, compiler=compiler, flags=["--weights", weights])
    assert [node["name"] for node in program.manifest["nodes"]] == [node.name for node in graph.nodes]
    assert [port["name"] for port in program.manifest["inputs"]] == list(graph.inputs)
    for path in (program.c_file, program.folder / "net.h", program.folder / "runtime" / "binding.c"):
        assert re.fullmatch(rb"[ -~\n]*", path.read_bytes())
    code = re.sub(r'"[^"\n]*"', "", harness.execute("gcc", "-std=c11", "-E", program.c_file))
    assert not re.search(r"\binjected\b", code)


def test_nodes_named_like_the_helpers_of_other_kernels(tmp_path):
    graph, ones = Graph(), np.ones((1, 2, 4, 4), np.float32)
    stems = [
        graph.op("Conv", graph.input(ones), graph.input(ones), pads=(1, 1, 1, 1), name="conv"),
        graph.op("MaxPool", graph.input(ones), kernel_shape=(2, 2), name="pool"),
        graph.op("ReduceSum", graph.input(ones), name="sum"),
    ]
    graph.output(*stems)
    names = [f"{stem}.{ending}" for stem in stems for ending in ENDINGS]
    for size, name in enumerate(names, 1):
        graph.output(graph.op("Neg", graph.input(np.ones(size, np.float32)), name=name))
    functions = [kernel["function"] for kernel in check(graph, tmp_path).manifest["kernels"]]
    assert not {f"{name}_operands" for name in functions} & set(functions)


@pytest.mark.parametrize(
    ("prefix", "role"),
    [("in", "input"), ("weight", "constant"), ("kernel", "node"), ("at", "node"), ("out", "node")],
)
def test_a_model_named_like_a_prefix_with_tensors_named_like_its_interface(tmp_path, prefix, role):
    header = harness.generate(network(["x"], role).model(), tmp_path).folder / "net.h"
    endings = sorted({*re.findall(r"\bnet_(\w+)", header.read_text()), "weights"})
    assert {"run", "OK", "INPUT_0_BYTES"} <= set(endings)
    check(network(endings, role), tmp_path, flags=["--name", prefix, "--weights", "incbin"])
