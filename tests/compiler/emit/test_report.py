"""report.html agrees with the manifest and the C, whatever the model is like."""

import hashlib
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from command_support import ROOT, build, make_model, node, save, value

NAMES = [
    "*/",
    "</script><script>alert(1)</script>",
    "$(x) ${x} %s",
    '"><img src=x> &amp;',
    "(run, ALONE,",
    "层",
]
NAMES += ["\n/* next piece */\n", "</pre></title></svg>"]


class Page(HTMLParser):
    """Each element is a dict of its attributes, with its `tag`, and the `text` and `links` within it."""

    def __init__(self, folder):
        super().__init__()
        self.elements, self.open = [], []
        self.feed((folder / "report.html").read_text())
        assert not self.open
        self.by_id = {each["id"]: each for each in self.elements if "id" in each}

    def handle_starttag(self, tag, attrs):
        element = dict(attrs) | {"tag": tag, "text": [], "links": []}
        self.elements.append(element)
        for outer in self.open if "href" in element else ():
            outer["links"].append(element["href"])
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self.open:
            element["text"].append(data)

    def of_class(self, name):
        return [each for each in self.elements if name in each.get("class", "").split()]

    def rows(self):
        return [each["text"] for each in self.elements if each["tag"] == "tr"]


def checked(model, folder, *flags, **variables):
    manifest = build(model, folder, "--no_compile", "--name=net", *flags, **variables)
    page, source = Page(folder), (folder / "net.c").read_text().splitlines()
    sha256 = hashlib.sha256((folder / "report.html").read_bytes()).hexdigest()
    assert manifest["files"]["report.html"] == sha256
    for each in page.elements:
        assert each["tag"] not in ("script", "img", "link")
        assert "href" not in each or each["href"] == "net.c" or each["href"][1:] in page.by_id
        for line in "".join(each["text"]).splitlines() if each["tag"] == "pre" else ():
            assert source[int(line[:6]) - 1] == line[8:]

    def code(link):
        return "".join(page.by_id[link[1:]]["text"])

    assert len(page.of_class("group")) == len(manifest["kernels"])
    assert len(page.of_class("buffer")) == len(manifest["buffers"])
    node_rows = {each["name"]: page.by_id[f"node{index}"] for index, each in enumerate(manifest["nodes"])}
    for index, kernel in enumerate(manifest["kernels"]):
        definition, call = page.by_id[f"kernel{index}"]["links"]
        assert f" {kernel['function']}(struct job" in code(definition)
        assert f" call_{kernel['function']}(run," in code(call)
        assert all(definition in node_rows[name]["links"] for name in kernel["nodes"])
    return manifest, page


def chain(names, op="Softmax"):
    tensors = ["x", *(f"{name} out" for name in names[:-1]), "y"]
    return make_model([helper.make_node(op, [tensors[i]], [tensors[i + 1]], n) for i, n in enumerate(names)])


@pytest.mark.real_tools
@pytest.mark.parametrize("weights", ["inline", "incbin"])
def test_the_demo(tmp_path, weights):
    flags = ("--weights", weights, "--precision_mode_v2=mixed_float16")
    manifest, page = checked(ROOT / "models/digits/model.onnx", tmp_path, *flags, CC="clang")
    rows = page.rows()
    assert ["weights", weights, "command line"] in rows
    assert {(row[0], row[-1]) for row in rows} >= {(n, s["source"]) for n, s in manifest["settings"].items()}
    assert {row[0] for row in rows} >= {each["rule"] for each in manifest["rewrites"]}
    assert [int(each["value"]) for each in page.elements if each["tag"] == "meter"] == [
        kernel["macs"] for kernel in manifest["kernels"] if kernel["macs"]
    ]
    arena, calls = manifest["memory"]["arena_bytes"], len(manifest["kernels"])
    for drawn, buffer in zip(page.of_class("buffer"), manifest["buffers"], strict=True):
        top = (buffer["offset"] + buffer["bytes"]) / arena
        assert float(drawn["x"]) == pytest.approx(90 + 1100 * buffer["first"] / calls, abs=0.01)
        assert float(drawn["y"]) == pytest.approx(330 - 320 * top, abs=0.01)


@pytest.mark.real_tools
def test_names_stay_text(tmp_path):
    _, page = checked(save(chain(NAMES), tmp_path, "<b>'$(x)\".onnx"), tmp_path / "out")
    assert [page.by_id[f"node{index}"]["text"][1] for index in range(len(NAMES))] == NAMES
    assert page.rows()[0][1] == "<b>'$(x)\".onnx"
    code = re.sub(r"(?s)/\*.*?\*/", "", (tmp_path / "out/net.c").read_text())
    assert not re.search(r"</|\$", code)


def test_edges_follow_the_data(tmp_path):
    nodes = [node("MatMul", "x x", "a"), node("MatMul", "x a", "b"), node("MatMul", "a b", "y")]
    _, page = checked(save(make_model(nodes, [value("x", (8, 8))]), tmp_path), tmp_path / "out")
    assert sorted(each["text"][0] for each in page.of_class("edge")) == ["0 → 1", "0 → 2", "1 → 2"]


def test_nodes_have_the_colour_of_their_dtype(tmp_path):
    halves = value("h", (4,), TensorProto.FLOAT16)
    nodes = [node("Neg", "x", "y", name="wide"), node("Neg", "h", "z", name="narrow")]
    model = make_model(nodes, [value("x"), halves], [value("y"), value("z", (4,), TensorProto.FLOAT16)])
    _, page = checked(save(model, tmp_path), tmp_path / "out")
    legend = {each["text"][0]: each["style"].split()[-1] for each in page.of_class("dtype")}
    fills = [each["fill"] for each in page.elements if each["tag"] == "rect" and "fill" in each]
    assert fills == [legend["float32"], legend["float16"]]
    assert fills[0] != fills[1]


def test_slow_paths(tmp_path):
    model = make_model([node("Sin", "x", "y", name="wave")], [value("x", (64,), TensorProto.DOUBLE)])
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    manifest, page = checked(save(model, tmp_path), tmp_path / "out")
    assert ["0", "wave", manifest["kernels"][0]["reason"]] in [row[:3] for row in page.rows()]
    assert len(page.of_class("scalar")) == 1


def test_gears_and_state(tmp_path):
    nodes = [node("Add", "x old", "sum"), node("Softmax", "sum", "y"), node("Neg", "old", "new")]
    model = make_model(nodes, [value("x", ("n", 4)), value("old")], [value("y", None), value("new")])
    flags = ("--state=new:old", "--input_shape=x:-1,4", "--dynamic_dims=2;3")
    _, page = checked(save(model, tmp_path), tmp_path / "out", *flags)
    starts = [row[:2] for row in page.rows()]
    assert all(row in starts for row in (["state", "new → old"], ["gear", "2"], ["gear", "3"]))


@pytest.mark.real_tools
def test_a_loop(tmp_path):
    flag, turn = (value("go", (), TensorProto.BOOL), value("i", (), TensorProto.INT64))
    body = helper.make_graph(
        [node("Softmax", "a", "b")], "body", [turn, flag, value("a")], [flag, value("b")]
    )
    loop = helper.make_node("Loop", ["turns", "", "x"], ["y"], body=body)
    model = make_model([loop], initializers=[numpy_helper.from_array(np.array(1000), "turns")])
    _, page = checked(save(model, tmp_path), tmp_path / "out")
    assert "for (ptrdiff_t turn" in "".join(page.elements[-len(page.of_class("group")) - 1]["text"])


@pytest.mark.real_tools
def test_no_kernels(tmp_path):
    model = make_model([node("Relu", "x", "y")], [value("x", (0,))])
    manifest, _ = checked(save(model, tmp_path), tmp_path / "out")
    assert not manifest["kernels"]


@pytest.mark.real_tools
def test_parameters_that_fill_many_lines(tmp_path):
    names = [f"relu{3 * index}" for index in range(70)]
    model = make_model([node("Relu", "x", name) for name in names], outputs=[value(name) for name in names])
    manifest, _ = checked(save(model, tmp_path), tmp_path / "out")
    assert len(manifest["kernels"]) == len(names)
    assert max(map(len, (tmp_path / "out/net.c").read_text().splitlines())) < 140


def test_the_page_grows_in_step_with_the_model(tmp_path):
    sizes = []
    for count in (100, 400):
        build(save(chain([f"n{i}" for i in range(count)]), tmp_path), tmp_path / "out", "--no_compile")
        sizes.append((tmp_path / "out/report.html").stat().st_size)
    assert sizes[0] < sizes[1] < 4.2 * sizes[0]
