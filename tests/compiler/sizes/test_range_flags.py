"""How ranges are given, refused, proposed, recorded and shown."""

import json
import shlex

import onnx
import pytest

import command_support
from command_support import ingot, inspect, make_model, node, refusal, save, value
from compiler.sizes.sized_models import RANGES, appending, negating


def ranges_of(summary):
    return [(each["name"], each["low"], each["high"]) for each in summary.get("ranges", [])]


@pytest.mark.parametrize("between", ["..", "~", " .. "])
def test_either_spelling_works_in_both_flags(tmp_path, between):
    path = save(negating(["n", None, None], ["m"], ["n"]), tmp_path)
    shape = f"--input_shape=x0:2{between}7,5{between}5,0{between}3"
    summary = inspect(path, shape, f"--dim=m=1{between}9")
    assert ranges_of(summary) == [("n", 2, 7), ("x0_1", 5, 5), ("x0_2", 0, 3), ("m", 1, 9)]
    assert summary["outputs"][2] == {
        "name": "y2",
        "dtype": "float32",
        "shape": [7],
        "dynamic_axes": [0],
        "formulas": ["n"],
    }


@pytest.mark.parametrize(
    ("second", "expected"), [("1~8", [("n", 1, 8)]), ("2~9", [("n", 1, 8), ("x1_0", 2, 9)])]
)
def test_axes_of_one_name_share_a_size_if_their_ranges_agree(tmp_path, second, expected):
    path = save(negating(["n"], ["n"]), tmp_path)
    assert ranges_of(inspect(path, f"--input_shape=x0:1~8;x1:{second}")) == expected


FORMULAS = {
    "n + m": lambda n, m: n + m,
    "2*n": lambda n, _: 2 * n,
    "n - 1": lambda n, _: n - 1,
    "n//2": lambda n, _: n // 2,
    "floor(n/2)": lambda n, _: n // 2,
    "floor(n/2 - 1/2) + 1": lambda n, _: (n - 1) // 2 + 1,
    "ceiling(n/3)": lambda n, _: -(-n // 3),
    "((n - 1)//2)*m + -1 + 2": lambda n, m: (n - 1) // 2 * m + 1,
}


@pytest.mark.parametrize("flag", ["--dim=n=10", "--dim=n=3..10"])
def test_a_formula_follows_from_its_parts(tmp_path, flag):
    path = save(negating(*([name] for name in FORMULAS), ["n", "m"]), tmp_path)
    summary = inspect(path, flag, "--dim=m=4")
    assert [port["shape"] for port in summary["inputs"][:-1]] == [[f(10, 4)] for f in FORMULAS.values()]
    assert len(ranges_of(summary)) == flag.count("..")


def test_a_formula_is_the_argument_if_no_axis_shows_its_part(tmp_path):
    assert ranges_of(inspect(save(negating([1, "2*n"]), tmp_path), "--dim=n=1..8")) == [("2*n", 2, 16)]


@pytest.mark.parametrize(
    "name", ["n/2", "n//0", "n +", "(n", "n n", "n*99999999999999999999", "(" * 999 + "n"]
)
def test_any_other_name_stays_open(tmp_path, name):
    assert "has the open shape" in refusal(save(negating(["n", name]), tmp_path), "--dim=n=1..8")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--dim=n=8..1"], "--dim: the range '8..1' is empty; put the smaller size first, as in 1..8"),
        (["--input_shape=x0:9~2,3"], "--input_shape: the range '9~2' is empty"),
        (["--dim=n=1..2147483648"], "is too large; end it at the largest size that you need"),
        ([f"--dim=n=1..{10**30}"], "is too large"),
        (["--dim=n=1..2000000000", "--dim=m=2..1000"], "for a tensor; end its ranges at the largest sizes"),
        *[
            ([f"--dim=n={text}"], "NAME=LOW..HIGH")
            for text in ("1..", "..8", "1...8", "-1..8", "1..2..3", "1-8")
        ],
        *[([f"--dim=n=1..8{mark}m=2~3"], "give each its own --dim") for mark in ",; "],
        (["--input_shape=x0:1~,3"], "'1~' in 'x0:1~,3' is not a size"),
        (["--input_shape=x0:1~8,3", "--dim=n=1..9"], "makes the dimension 'n' 1..8, but --dim makes it 1..9"),
        (["--input_shape=x1:1~8,2"], "does not fit the input's [3, m - 2]"),
        (["--dim=m=1..8"], "the dimension 'm - 2' of input 'x1' would be as low as -1"),
        (["--dim=n=1..3", "--dim=m=2", "--const_input=x0=FILE"], "a constant has one shape"),
    ],
)
def test_refusals(tmp_path, flags, phrase):
    (tmp_path / "x.bin").write_bytes(bytes(24))
    flags = [flag.replace("FILE", str(tmp_path / "x.bin")) for flag in flags]
    assert phrase in refusal(save(negating(["n", "m"], [3, "m - 2"]), tmp_path), *flags)


@pytest.mark.parametrize(
    ("model", "flags", "line"),
    [
        (appending(), [], "--dim batch=1..8 --dim length=1..512 --dim past=1..512"),
        (appending(), ["--dim=past=0..7"], "--dim batch=1..8 --dim length=1..512"),
        (negating([1, None, "it's"]), [], "--input_shape x0:1,1..512,1..512"),
        (negating([1, "a", "b", "c", "d"]), [], "--dim a=1..64 --dim b=1..64 --dim c=1..64 --dim d=1..64"),
        (negating(["batch_size", "n"]), [], "--dim batch_size=1..8 --dim n=1..512"),
        (negating([2, "n", "Batch"]), [], "--dim n=1..512 --dim Batch=1..8"),
        (
            command_support.make_model(
                [onnx.helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[400], strides=[320])],
                [command_support.value("x", [1, 1, "samples"])],
            ),
            [],
            "--dim samples=400..204800",
        ),
        (
            make_model([node("MaxPool", "x", "y", kernel_shape=[14, 14])], [value("x", [1, 1, "h", "w"])]),
            [],
            "--dim h=14..512 --dim w=14..512",
        ),
        (negating([1, "n"], [2]), ["--state=y0:x0"], "--dim n=64"),
    ],
)
def test_an_open_size_is_told_a_line_that_builds(tmp_path, model, flags, line):
    path = save(model, tmp_path)
    assert refusal(path, *flags).splitlines()[-1].strip() == line
    command_support.build(path, tmp_path / "out", "--no_compile", *flags, *shlex.split(line))


def test_a_description_takes_ranges(tmp_path):
    inputs = [{"name": "x", "shape": ["n", "2~6", "2..6"]}]
    graph = {"opset": 20, "inputs": inputs, "nodes": [{"op": "Relu", "name": "y"}], "outputs": ["y"]}
    path = tmp_path / "net.json"
    path.write_text(json.dumps({"format": 1, "graph": graph, "settings": {"dim": "n=1..3"}}))
    assert ranges_of(inspect(path)) == [("n", 1, 3), ("x_1", 2, 6), ("x_2", 2, 6)]
    assert ranges_of(inspect(path, "--dim=n=2", "--input_shape=x:2,9,1~4")) == [("x_2", 1, 4)]


def test_records_show_the_ranges_and_rebuild(tmp_path):
    path = save(appending(), tmp_path)
    first, second = tmp_path / "first", tmp_path / "second"
    manifest = command_support.build(path, first, "--no_compile", *RANGES)
    assert (manifest["format"], manifest["outputs"][0]["shape"]) == (1, [4, 14])
    for file in ("net.h", "net.c", "report.html"):
        assert "[batch, length + past]" in (first / file).read_text()
    assert ingot("reproduce", first, "--inputs", path).returncode == 0
    command_support.build(path, second, "--no_compile", "--dim=batch=2..4", *RANGES[1:])
    changes = [line for line in ingot("diff", first, second).stdout.splitlines() if "size batch" in line]
    assert "1..4" in changes[0]
    assert "2..4" in changes[0]


def test_inspect_names_what_shrinks_the_largest_buffers(tmp_path):
    nodes = [
        node("NonZero", "x", "places", name="find"),
        node("Cast", "places", "floats", to=1),
        node("Softmax", "floats", "shares"),
        node("Transpose", "shares", "turned"),
        node("MatMul", "shares turned", "y"),
        node("MatMul", "a b", "wide"),
        node("MatMul", "wide c", "z"),
    ]
    inputs = [value("x", [5000]), value("a", ["n", 8]), value("b", [8, None]), value("c", [None, 2])]
    path = save(make_model(nodes, inputs, [value("y", None), value("z", None)]), tmp_path)
    flags = ["--dim=n=1..300", "--input_shape=b:8,1~200;c:1~200,2"]
    largest = inspect(path, *flags)["largest_buffers"]
    assert largest[0] == {"name": "wide", "bytes": 240000, "settings": ["--dim n", "--input_shape b"]}
    assert largest[1]["settings"] == ["--max_extent find=N"]
    tighter = inspect(path, *flags, "--max_extent=find=50")["largest_buffers"]
    (same,) = (buffer for buffer in tighter if buffer["name"] == largest[1]["name"])
    assert same["bytes"] < largest[1]["bytes"] / 50
    text = ingot("inspect", path, *flags).stdout
    assert "shrinks with --dim n or --input_shape b" in text
    assert "float32 [n, 2]" in text
