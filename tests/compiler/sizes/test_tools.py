"""verify, --layers, tune, ab, tilings, reproduce and diff on models with ranges and with extents."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from PIL import Image

from command_support import assert_failed, build, ingot
from tools.tiling.tuning import read
from tools.verify import verifying
from tools.verify.verifying import QUICK, outcome, verify, write

RANGES = ("--dim=batch=1..3", "--dim=length=2..40")
HALF = ("--precision=mixed_float16", "--gate=rel_l2<=0.02")
# A softmax that does not subtract its maximum overflows in float16.
SOFTMAX = """
    [scores] s = MatMul(h, keys)
    [exp] e = Exp(s)
    [last] last = Constant<value_ints = [-1]>()
    [sum] t = ReduceSum(e, last)
    [share] p = Div(e, t)
    [mix] y = MatMul(p, values)
"""
GRAPHS = {
    "ranged": "(float[batch, length, 128] x, float[batch, length, 1] g) => (float[batch, length, 128] y) {"
    f"[gate] h = Mul(x, g) {SOFTMAX} }}",
    "extent": "(float[12, 128] x, float[12] g) => (float[rows, 128] y) {"
    "[level] level = Constant<value_float = 0.5>() [twice] d = Add(g, g) [keep] k = Greater(d, level)"
    f"[pick] h = Compress<axis = 0>(x, k) {SOFTMAX} }}",
    "pictured": """(float[n, 128] q, float[1, 3, 4, 4] image) => (float[n, 128] y) {
        level = ReduceMean<keepdims = 0>(image)  h = Mul(q, level)  s = MatMul(h, keys)  y = MatMul(s, values)
    }""",
    # Only lengths that are multiples of 8 suit it.
    "pooled": """(float[1, 2, h, w] x) => (float[1, 2, h, w] y) {
        small = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x)
        scales = Constant<value_floats = [1.0, 1.0, 8.0, 8.0]>()
        large = Resize(small, , scales)
        y = Max(x, large)
    }""",
}


def saved(kind: str, folder: Path) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> net {GRAPHS[kind]}')
    random = np.random.default_rng(0)
    for name in ("keys", "values") if kind != "pooled" else ():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.standard_normal((128, 128), "f"), name)
        )
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def samples(model: Path, name: str, shapes: list[tuple[int, ...]], seed: int = 0) -> Path:
    """With ONNX Runtime's outputs."""
    random, session = np.random.default_rng(seed), onnxruntime.InferenceSession(model)
    for index, shape in enumerate(shapes):
        gate = random.uniform(0, 0.7, (*shape, 1) if shape[1:] else shape).astype("f")
        inputs = {
            "x": random.standard_normal((*shape, 128), "f") * np.float32(1 if shape[1:] else 0.6),
            "g": gate,
        }
        arrays = inputs | {"y": session.run(None, inputs)[0]}
        write(model.parent / name / f"s{index}", {f"{key}.npy": array for key, array in arrays.items()})
    return model.parent / name


SHAPES = {"ranged": [(1, 2), (3, 40), (2, 17)], "extent": [(12,)] * 3}
FLAGS = {"ranged": RANGES, "extent": ()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranged")
    return verifying.build(saved("ranged", folder), folder, *RANGES)


def test_one_binary_takes_samples_of_every_size(built):
    data = samples(built.model, "all", SHAPES["ranged"])
    np.load(data / "s2/x.npy").tofile(data / "s2/x.bin")
    (data / "s2/x.npy").unlink()
    verdict = built.verdict(data, "--gate=rel_l2<=1e-5")
    assert (verdict["passed"], verdict["samples"]) == (True, 3)
    write(data, {"s1/y.npy": np.load(data / "s1/y.npy")[:, 1:]})
    gate = built.verdict(data)["gates"][0]
    assert (gate["passed"], gate["problem"]) == (
        False,
        "the shape is [3, 40, 128], and the reference's [3, 39, 128]",
    )


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ({"x.npy": (1, 41, 128), "g.npy": (1, 41, 1)}, ["x.npy", "'length' 41", "2..40"]),
        ({"x.npy": (2, 5, 128), "g.npy": (2, 6, 1)}, ["g.npy", "[batch, length, 1]", "makes [2, 5, 1]"]),
        ({"x.npy": (5, 128), "g.npy": (5, 1)}, ["x.npy", "[5, 128]", "[batch, length, 128]"]),
        ({"x.bin": (2, 5, 128), "g.bin": (2, 5, 1)}, ["x.bin", "does not tell the sizes"]),
        ({"x.npy": (2, 5, 128), "g.npy": (2, 5, 1), "y.npy": (2, 5, 9)}, ["y.npy", "[2, 5, 128]"]),
    ],
)
def test_a_sample_that_does_not_fit_is_named(built, tmp_path, files, phrases):
    write(tmp_path / "s0", {name: np.zeros(shape, "f") for name, shape in files.items()})
    assert_failed(built.run(tmp_path), 2, *phrases)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["verify", "--at=length=41"], "lacks 41"),
        (["verify", "--at=width=4"], "name one of 'batch'"),
        (["verify", "--at=length"], "NAME=SIZE"),
        (["verify", "--at=length=4", "--data=."], "keep one"),
        (["build", "--at=length=4"], "--measure_tilings"),
        (["build", "--data=."], "--measure_tilings"),
    ],
)
def test_sizes_that_would_not_be_used_are_refused(built, words, phrase):
    assert_failed(ingot(words[0], built.model, *RANGES, *words[1:]), 2, phrase)


def test_seeded_samples_span_the_sizes_that_suit_the_model(tmp_path):
    log = tmp_path / "shapes"
    runner = verifying.script(
        tmp_path / "runner", f'head -c 80 "${{3#x=}}" | grep -ao "(.*)" >>{log}; exec "$@"'
    )
    flags = ["--dim=h=5..70", "--dim=w=8..100", "--samples=6", "--gate=identical", "--runner", runner]
    assert verify(saved("pooled", tmp_path), *flags)["passed"]
    shapes = [json.loads(f"[{line[1:-1]}]")[2:] for line in log.read_text().splitlines()]
    assert shapes[:2] == [[64, 96], [8, 8]]
    assert len({tuple(shape) for shape in shapes}) == 6


def test_a_short_seeded_mask_keeps_something(tmp_path):
    """An average over nothing would be NaN, which fails every gate."""
    text = """<ir_version: 10, opset_import: ["": 18]> net (int64[40, n] mask) => (float[40, n] y) {
        kept = Cast<to = 1>(mask)  last = Constant<value_ints = [1]>()  count = ReduceSum(kept, last)
        y = Div(kept, count)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    assert verify(tmp_path / "net.onnx", "--dim=n=1..3")["passed"]


@pytest.mark.parametrize("kind", ["ranged", "extent"])
def test_layers_measures_the_actual_elements(tmp_path, kind):
    """With no flag, the samples give the ranges."""
    model = saved(kind, tmp_path)
    data = samples(model, "data", SHAPES[kind])
    report = verify(model, "--data", data, *HALF, "--layers", "-o", tmp_path / "page")["layers"]
    assert (report["culprit"]["node"], report["follows_build"], report["fix"]["passes"]) == (
        "exp",
        True,
        True,
    )
    keys = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0])
    inputs = [(np.load(each / "x.npy"), np.load(each / "g.npy")) for each in data.iterdir()]
    scores = np.concatenate(
        [((x * g if kind == "ranged" else x[g > 0.25]) @ keys).ravel() for x, g in inputs]
    )
    rows = {row["name"]: row for row in report["nodes"]}
    np.testing.assert_allclose(rows["scores"]["range"], [scores.min(), scores.max()], rtol=1e-5)
    assert rows["exp"]["overflows"][0]["count"] == np.sum(np.exp(scores) >= 65520)


@pytest.mark.long
def test_layers_compares_extents_that_rounding_changes(tmp_path):
    model = saved("extent", tmp_path)
    gate = np.array([0.6] * 5 + [0.25001] * 7, "f")
    data = write(tmp_path / "data/s0", {"x.npy": np.full((12, 128), 0.01, "f"), "g.npy": gate})
    verdict = verify(model, "--data", data.parent, "--precision=float16", "--layers", "-o", tmp_path / "page")
    assert verdict["gates"][0]["problem"] == "the shape is [5, 128], and the reference's [12, 128]"
    assert {row["name"]: row for row in verdict["layers"]["nodes"]}["mix"]["error"]["rel_l2"] < 0.01


@pytest.mark.parametrize(
    ("kind", "flags", "shapes"),
    [
        ("ranged", RANGES, SHAPES["ranged"]),
        pytest.param("extent", (), SHAPES["extent"], marks=pytest.mark.long),
        pytest.param(
            "ranged",
            ("--input_shape=x:2,-1,128;g:2,-1,1", "--dynamic_dims=3;9"),
            [(2, 3), (2, 9), (2, 9)],
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_tuned_plan_serves_every_size(tmp_path, kind, flags, shapes):
    model = saved(kind, tmp_path)
    data, others = samples(model, "data", shapes), samples(model, "others", shapes[::-1], seed=1)
    words = ["--data", data, "--held_out", others, HALF[1], "-o", tmp_path / "tuned", "--json", QUICK]
    result = outcome(ingot("tune", model, *flags, *words))
    assert "exp" in {node["name"] for node in result["nodes"]["wider"]}
    assert result["weights"]["narrow_share"] == 1
    assert "--data" not in result["command"]
    assert all(flag.split("=")[0] in result["command"] for flag in flags)


def test_ab_compares_a_range_with_a_fixed_size(tmp_path):
    words = [
        "--dim=batch=2",
        "--vary=dim=length=2..40",
        "--vary=dim=length=9",
        "--at=length=9",
        "--seconds=0.01",
    ]
    result = outcome(ingot("ab", saved("ranged", tmp_path), *words, "--gate=identical", "--json", QUICK))
    assert [variant.get("timed_at") for variant in result["variants"]] == ["length=9", None]
    assert result["variants"][1]["identical"]


@pytest.mark.long
def test_ab_compares_bounds_on_an_extent(tmp_path):
    model = saved("extent", tmp_path)
    words = ["--vary=max_extent=", "--vary=max_extent=pick=11", "--seconds=0.01", "--json", QUICK]
    assert outcome(ingot("ab", model, "--data", samples(model, "data", [(12,)]), *words))["variants"][1][
        "identical"
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "flags", "notice"),
    [
        ("ranged", RANGES, "'batch=3,length=40', 'batch=2,length=12'"),
        ("extent", (), "the extents that seeded inputs give"),
        ("extent", ("--max_extent=pick=1",), "no sample runs some kernels of 'scores'"),
        ("ranged", ("--input_shape=x:2,-1,128;g:2,-1,1", "--dynamic_dims=13;30"), ""),
    ],
)
def test_measured_tilings_replay_and_reproduce(tmp_path, kind, flags, notice):
    model, tuned = saved(kind, tmp_path), tmp_path / "tuned"
    result = ingot("build", model, *flags, "--measure_tilings", "-o", tuned, QUICK)
    assert result.returncode == 0, result.stderr
    assert notice in result.stderr if notice else "notice" not in result.stderr
    assert set(read(tuned)["layers"]) == {"scores", "mix"}
    build(model, tmp_path / "again", *flags, "--tiling", tuned / "tiling.json", QUICK)
    assert (tmp_path / "again/net.c").read_bytes() == (tuned / "net.c").read_bytes()
    assert ingot("reproduce", tuned / "manifest.json", "--inputs", model).returncode == 0
    if flags:
        others = [
            flag.replace("2..40", "3..40").replace("13;", "14;") for flag in flags if "extent" not in flag
        ]
        result = ingot(
            "build",
            model,
            *others,
            "--tiling",
            tuned / "tiling.json",
            "-o",
            tmp_path / "other",
            "--no_compile",
        )
        assert ("other input shapes" in result.stderr) == (kind == "ranged")


@pytest.mark.long
def test_an_image_goes_with_an_input_that_has_a_range(tmp_path, monkeypatch):
    monkeypatch.chdir(saved("pictured", tmp_path).parent)
    Path("net.json").write_text(
        '{"format": 1, "graph": "net.onnx", "image": {}, "settings": {"dim": "n=1..40"}}'
    )
    for rows in (2, 30):
        folder = write(Path(f"data/s{rows}"), {"q.npy": np.ones((rows, 128), "f")})
        Image.new("RGB", (9, 7), (200, 30, rows)).save(folder / "pixels.png")
    assert verify(Path("net.json"), "--data=data", "--gate=rel_l2<=1e-5")["passed"]
    assert verify(Path("net.json"), "--gate=rel_l2<=1e-5")["passed"]
    result = ingot("build", "net.json", "--data=data", "--measure_tilings", "-o", "tuned", QUICK)
    assert (result.returncode, "timed at 'n=2', 'n=30'" in result.stderr) == (0, True), result.stderr


def test_a_ranged_build_is_reproduced_and_compared(built, tmp_path):
    result = ingot("reproduce", built.folder / "manifest.json", "--inputs", built.model)
    assert result.returncode == 0, result.stdout + result.stderr
    build(built.model, tmp_path / "wider", RANGES[0], "--dim=length=2..50", "--no_compile")
    changes = json.loads(ingot("diff", built.folder, tmp_path / "wider", "--json").stdout)["interface"]
    assert changes == [{"name": "size length", "a": "2..40", "b": "2..50"}]
    assert "[batch, length, 128], at most [3, 40, 128]" in (built.folder / "report.html").read_text()


def test_a_profile_counts_the_work_of_its_own_sizes(built):
    table = subprocess.check_output(
        [built.folder / "net", "--profile", "--bench=0.05", "--dims=2,17"],
        stderr=subprocess.STDOUT,
        text=True,
    )
    ms, _, rate = next(line for line in table.splitlines() if line.endswith("total")).split()[:3]
    assert float(ms) * 1e6 * float(rate) == pytest.approx(
        2 * 2 * (2 * 17) * 128 * 128, rel=0.05 + 0.06 / float(rate)
    )


def test_inspect_names_the_bound_of_a_loops_stacked_outputs(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 18]> net (bool start, float[64] x) => (float[n, 1] y) {
        [repeat] last, rows = Loop(, start, x) <body =
          turn (int64 i, bool go, float[64] a) => (bool more, float[64] b, float[64] c) {
            b = Sqrt(a)  c = Neg(b)  before = ReduceSum<keepdims = 0>(a)  after = ReduceSum<keepdims = 0>(b)
            more = Less(after, before)
        }>
        axis = Constant<value_ints = [1]>()
        y = ReduceSum(rows, axis)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    result = ingot("inspect", tmp_path / "net.onnx", "--max_extent=repeat=100", "--json")
    largest = json.loads(result.stdout)["largest_buffers"][0]
    assert (largest["bytes"], largest["settings"]) == (100 * 64 * 4, ["--max_extent repeat=N"])
