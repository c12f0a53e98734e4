"""tune --to int8, and the builds that follow its files."""

import json
import shlex

import cv2
import numpy as np
import pytest
from onnx import helper

import harness
import integer_rule
from command_support import assert_failed, build, ingot, inspect, refusal, value
from graphs import Graph
from system.images import image_support
from tools.tune.tuning import QUICK, Job, wider

INT8, GATE = "--to=int8", "--gate=rel_l2<=0.05"
PADS = [1, 1, 1, 1]


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def residual_net() -> Graph:
    graph = Graph()

    def layer(name, x, *shape, op="Conv", **attributes):
        seed, results = len(graph.nodes), shape[op == "ConvTranspose"]
        weights = graph.constant(floats(*shape, seed=seed) / 8, f"{name}.w")
        return graph.op(
            op,
            x,
            weights,
            graph.constant(floats(results, seed=seed) / 4, f"{name}.b"),
            name=name,
            **attributes,
        )

    x = layer("stem", graph.input(floats(1, 4, 12, 12), "x"), 16, 4, 3, 3, pads=PADS)
    x = graph.op(
        "MaxPool", graph.op("Relu", x, name="relu"), kernel_shape=[2, 2], strides=[2, 2], name="pool"
    )
    y = layer("depthwise", x, 16, 1, 3, 3, group=16, pads=PADS)
    terms = [floats(16, seed=1), floats(16, seed=2), floats(16, seed=3) / 4, 1 + floats(16, seed=4) ** 2]
    y = graph.op("BatchNormalization", y, *map(graph.constant, terms), name="norm")
    y = graph.op("Clip", y, graph.constant(np.float32(0)), graph.constant(np.float32(6)), name="clip")
    y = graph.op("Add", x, layer("mix", y, 16, 16, 1, 1), name="sum")
    y = layer(
        "up", graph.op("Concat", x, y, axis=1, name="both"), 32, 32, 2, 2, op="ConvTranspose", strides=[2, 2]
    )
    y = graph.op("Flatten", graph.op("GlobalAveragePool", y, name="mean"), name="flat")
    graph.output(graph.op("Softsign", layer("head", y, 256, 32, op="Gemm", transB=1), name="soft"))
    return graph


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    job = Job.write(residual_net(), tmp_path_factory.mktemp("int8"))
    return job, job.tune(INT8, GATE)


def calibration_of(job):
    return json.loads((job.folder / "tuned/calibration.json").read_text())


@pytest.fixture
def edited(tuned, tmp_path):
    """Gives the model, and the flags of a build with a changed calibration and perhaps with rules."""

    def write(change=lambda _: None, rules=""):
        calibration = calibration_of(tuned[0])
        change(calibration)
        (tmp_path / "ranges.json").write_text(json.dumps(calibration, indent=1))
        (tmp_path / "rules.cfg").write_text(rules)
        flags = ["--precision_mode_v2", "mixed_int8", "--calibration", tmp_path / "ranges.json"]
        return [
            tuned[0].folder / "net.onnx",
            *flags,
            *(["--customize_dtypes", tmp_path / "rules.cfg"] if rules else []),
        ]

    return write


def types(manifest):
    return {node["name"]: node["dtype"] for node in manifest["nodes"]}


def test_the_printed_command_builds_a_quarter_of_the_weights(tuned):
    job, result = tuned
    error, manifest = job.follow(result)
    assert 1e-4 < error <= 0.05
    assert [name for name, dtype in types(manifest).items() if dtype != "int8"] == ["soft"]
    assert manifest["memory"]["weight_bytes"] < 0.33 * result["weights"]["before_bytes"]
    assert manifest["sources"]["calibration"]["file"] == "calibration.json"
    assert any({"depthwise", "norm", "clip"} <= set(kernel["nodes"]) for kernel in manifest["kernels"])
    assert result["files"][-1] == "tuned/calibration.json"


def test_the_file_has_onnx_runtimes_ranges_and_means(tuned):
    job, _ = tuned
    calibration, graph = calibration_of(job), residual_net()
    names, seen = [node.name for node in graph.nodes], []
    for sample in (job.folder / "data").iterdir():
        graph.inputs["x"] = np.load(sample / "input_0.npy")
        seen.append([graph.inputs["x"], *graph.reference(names)])
    values = {name: np.concatenate(arrays) for name, *arrays in zip(["x", *names], *seen, strict=True)}
    assert calibration["format"] == 1
    assert list(calibration["ranges"]) == list(values)
    for name, array in values.items():
        np.testing.assert_allclose(calibration["ranges"][name], [array.min(), array.max()], 1e-4, 1e-5)
    np.testing.assert_allclose(calibration["means"]["pool"], values["pool"].mean((0, 2, 3)), 1e-3)


def test_a_layer_follows_the_written_rule_bit_for_bit(tmp_path):
    graph = Graph()
    x, weights, bias = floats(1, 4, 6, 6), floats(16, 4, 3, 3, seed=1), floats(16, seed=2)
    weights[3] = 0
    graph.output(
        graph.op(
            "Conv", graph.input(x, "x"), graph.constant(weights), graph.constant(bias), pads=PADS, name="y"
        )
    )
    job = Job.write(graph, tmp_path)
    job.tune(INT8, GATE)
    calibration = {**calibration_of(job), "ranges": {"x": [-1, 3], "y": [-9, 6]}, "means": {}}
    (tmp_path / "ranges.json").write_text(json.dumps(calibration))
    (tmp_path / "rules.cfg").write_text("y::InputDtype:int8,int8,OutputDtype:int8")
    flags = ["--calibration", tmp_path / "ranges.json", "--node_dtypes", tmp_path / "rules.cfg"]
    (actual,) = harness.run(graph.model(), [x], tmp_path, flags=flags, optimisation="-O0").outputs

    x_scale, y_scale, x_zero, y_zero = np.float32(4 / 255), np.float32(15 / 255), np.uint8(64), np.uint8(153)
    scales = np.maximum(np.abs(weights).max((1, 2, 3)) / np.float32(127), np.abs(bias) / (x_scale * 2**28))
    levels = np.rint(weights / scales[:, None, None, None])
    sums = integer_rule.conv(
        integer_rule.saturated(x / x_scale, x_zero).astype(int) - x_zero, levels, pads=PADS
    )
    sums += np.rint(bias.astype(float) / (scales * x_scale)).astype(int)[:, None, None]
    y = integer_rule.saturated(sums.astype(np.float32) * (x_scale * scales / y_scale)[:, None, None], y_zero)
    harness.assert_same_bits(actual, (y.astype(np.float32) - y_zero) * y_scale)


def test_the_same_samples_give_the_same_file_in_any_order_on_any_target(tuned, tmp_path):
    job = Job.write(residual_net(), tmp_path)
    for index, name in enumerate("dcab"):
        (tmp_path / f"data/{index}").rename(tmp_path / "data" / name)
    job.tune(INT8, GATE, "--target=generic", "--max_threads=1")
    assert (tmp_path / "tuned/calibration.json").read_bytes() == (
        tuned[0].folder / "tuned/calibration.json"
    ).read_bytes()


def two_paths() -> Graph:
    """'fragile' needs the small values of a tensor whose rows differ a thousandfold."""
    graph = Graph()
    x = graph.input(floats(4, 64), "x")
    rows = graph.constant(np.array([[1], [1], [1], [1000]], np.float32))
    fragile = graph.op(
        "MatMul", graph.op("Mul", x, rows), graph.constant(floats(64, 64, seed=1)), name="fragile"
    )
    sturdy = graph.op("MatMul", x, graph.constant(floats(64, 64, seed=2)), name="sturdy")
    graph.output(graph.op("Add", graph.op("Div", fragile, rows), sturdy))
    return graph


def test_the_node_that_hurts_returns_to_float_and_keeps_its_int8_weights(tmp_path):
    job = Job.write(two_paths(), tmp_path)
    result = job.tune(INT8, GATE)
    error, manifest = job.follow(result)
    assert error <= 0.05
    assert wider(result) == {"fragile"}
    assert (types(manifest)["fragile"], types(manifest)["sturdy"]) == ("float32", "int8")
    assert manifest["memory"]["weight_bytes"] < 0.35 * result["weights"]["before_bytes"]


@pytest.mark.parametrize("section", ["gains", "means"])
def test_gains_and_means_each_lessen_the_error(section, tmp_path_factory):
    graph, channels = Graph(), np.ones(64, np.float32)
    weights = floats(64, 32)
    if section == "gains":
        channels[5], weights[5] = 100, weights[5] / 100
    x = graph.op("Mul", graph.input(floats(16, 64), "x"), graph.constant(channels))
    if section == "means":  # the layer after it takes the offset out again
        x = graph.op("Add", x, graph.constant(np.float32(20)))
    y = graph.op("MatMul", x, graph.constant(weights))
    graph.output(graph.op("Sub", y, graph.constant(20 * weights.sum(0) * (section == "means"))))
    job = Job.write(graph, tmp_path_factory.mktemp(section))
    result = job.tune(INT8, "--gate=rel_l2<=0.2")
    assert not wider(result)
    with_them, _ = job.follow(result)
    (job.folder / "tuned/calibration.json").write_text(json.dumps({**calibration_of(job), section: {}}))
    assert job.follow(result)[0] > 2 * with_them


def test_a_table_stays_in_bytes_for_every_length(tmp_path):
    graph, random = Graph(), np.random.default_rng(0)
    table = floats(500, 32) * np.exp(3 * floats(500, 1, seed=1))
    rows = graph.op("Gather", graph.constant(table), graph.input(np.zeros(6, np.int64), "x"), name="rows")
    rows = graph.op("LayerNormalization", rows, graph.constant(np.ones(32, np.float32)), name="norm")
    graph.output(graph.op("MatMul", rows, graph.constant(floats(32, 32)), name="dense"))
    model = graph.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    job = Job(graph, tmp_path)
    for index in range(8):
        job.add_sample(f"{('data', 'held')[index % 2]}/{index}", random.integers(-500, 500, 40 - index))
    result = job.tune(INT8, GATE)
    error, manifest = job.follow(result)
    assert error <= 0.05
    assert types(manifest) == {"rows": "int8", "norm": "float32", "dense": "int8"}
    assert result["weights"]["narrow_share"] == pytest.approx(532 / 533)
    assert manifest["memory"]["weight_bytes"] < 0.3 * result["weights"]["before_bytes"]


def test_lists_and_rules_choose_the_nodes(edited, tmp_path):
    (tmp_path / "lists.json").write_text('{"black-list": {"to-add": ["MatMulV2"]}}')
    (tmp_path / "kept.cfg").write_text("stem")
    words = edited(
        rules="mix::InputDtype:float32,int8,OutputDtype:float32\nsoft::InputDtype:float16,OutputDtype:float16"
    )
    manifest = inspect(
        *words, "--modify_mixlist", tmp_path / "lists.json", "--keep_dtype", tmp_path / "kept.cfg"
    )
    assert {name for name, dtype in types(manifest).items() if dtype == "int8"} == {
        "pool",
        "depthwise",
        "both",
        "up",
    }
    assert types(manifest)["soft"] == "float16"
    reasons = {node["name"]: node["reason"] for node in manifest["nodes"]}
    assert reasons["mix"] == "node_dtypes (rules.cfg:1); reads int8 weights"
    assert reasons["up"] == "mixed_int8: white-list (built in)"


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda file: file.update(graph="0123456789abcdef"), "another graph or other weights"),
        (lambda file: file.update(format=2), "only format 1"),
        (lambda file: file.pop("format"), "no calibration file"),
        (lambda file: file.pop("graph"), '"graph" is missing'),
        (lambda file: file["ranges"].pop("clip"), "tensor 'clip' has no range"),
        (lambda file: file["ranges"].update(clip=[6, 0]), "the range of 'clip' is reversed"),
        (lambda file: file["ranges"].update(clip=[]), "not two numbers"),
        (lambda file: file["ranges"].update(clip=[0, 1e39]), "not finite"),
        (lambda file: file["ranges"].update(clip=[0, np.nan]), "is not JSON"),
        (lambda file: file["ranges"].update(clip=[0, "6"]), "not a number"),
        (lambda file: file["means"]["clip"].pop(), "'clip' has 16 channels, but 15 numbers"),
        (lambda file: file["gains"].update(flat=[0] * 32), "a gain of 'flat'"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(edited, change, phrase):
    message = refusal(*edited(change))
    assert phrase in message
    assert "ranges.json:" in message


def test_other_weights_need_another_calibration(edited, tmp_path):
    graph = residual_net()
    graph.constants["mix.w"] *= 2
    (tmp_path / "retrained.onnx").write_bytes(graph.model().SerializeToString())
    assert "another graph or other weights" in refusal(tmp_path / "retrained.onnx", *edited()[1:])


def test_a_tensor_with_an_empty_range_stays_float(edited, tuned, tmp_path):
    model, *flags = edited(lambda file: file["ranges"].update(clip=[0, 0], pool=[2, 2]))
    sample = tuned[0].folder / "held/0"
    result = harness.run(model, [np.load(sample / "input_0.npy")], tmp_path, flags=flags, optimisation="-O0")
    np.testing.assert_allclose(result.outputs[0], np.load(sample / "output_0.npy"), atol=0.05)
    assert "the range of 'clip' is empty" in next(
        node["reason"] for node in result.manifest["nodes"] if node["name"] == "mix"
    )


def test_no_setting_is_idle(edited):
    model, *flags = edited(rules="mix::InputDtype:int8,int8,int8")
    assert "needs the ranges" in refusal(model, *flags[:2])
    assert "needs no calibration" in refusal(model, *flags[2:4])
    assert "int8 needs --calibration" in refusal(model, *flags[4:])
    assert "rules.cfg:1: input 2 of node 'mix' (Conv) cannot be int8" in refusal(model, *flags)
    remarks = ingot("inspect", *edited(lambda file: file["ranges"].update(cilp=[0, 1]))).stderr
    assert "no tensor 'cilp'" in remarks
    kept = model.with_name("kept.cfg")
    kept.write_text("OpType::Conv\nOpType::ConvTranspose\nOpType::Gemm")
    assert "nothing becomes int8" in ingot("inspect", *edited(), "--keep_dtype", kept).stderr


@pytest.mark.parametrize(
    ("filling", "phrase"), [(0, "all zeros"), (np.nan, "not finite"), (np.inf, "not finite")]
)
def test_samples_without_a_range_are_refused(filling, phrase, tmp_path):
    job = Job.write(two_paths(), tmp_path)
    for sample in (tmp_path / "data").iterdir():
        np.save(sample / "input_0.npy", np.full((4, 64), filling, np.float32))
    assert_failed(job.run(INT8, GATE), 2, phrase, "data")
    assert not (tmp_path / "tuned").exists()


@pytest.mark.long
def test_an_edited_calibration_is_kept_and_can_be_tuned_with(tmp_path):
    job = Job.write(two_paths(), tmp_path)
    job.tune(INT8, GATE)
    calibration = calibration_of(job)
    calibration["ranges"]["x"] = [-0.1, 0.1]
    (tmp_path / "tuned/calibration.json").write_text(json.dumps(calibration))
    assert_failed(job.run(INT8, GATE), 2, "calibration.json in 'tuned' is not as tune wrote it")
    assert wider(job.tune(INT8, GATE, "--calibration=tuned/calibration.json")) == {"fragile", "sturdy"}
    assert calibration_of(job) == calibration


def test_layers_show_the_share_that_a_range_clips(edited, tuned, tmp_path):
    job, graph = tuned[0], residual_net()
    words = edited(lambda file: file["ranges"].update(clip=[0, 0.51]))
    outcome = ingot(
        "verify", *words, "--data", job.folder / "held", QUICK, GATE, "--layers", "--json", "-o", tmp_path
    )
    layers = json.loads(outcome.stdout)["layers"]
    rows, beyond = {row["name"]: row for row in layers["nodes"]}, []
    for sample in (job.folder / "held").iterdir():
        graph.inputs["x"] = np.load(sample / "input_0.npy")
        beyond.append(graph.reference(["clip"])[0] > 0.511)
    assert rows["clip"]["clipped"] == pytest.approx(np.mean(beyond), abs=0.01)
    assert rows["relu"]["clipped"] < 0.01
    assert 0 < rows["stem"]["own_error"]["rel_l2"] < 0.05 < rows["clip"]["own_error"]["rel_l2"]
    assert (outcome.returncode, layers["culprit"]["node"], layers["fix"]["passes"]) == (1, "clip", True)


def test_a_description_names_the_file_for_the_depfile_and_reproduce(edited, tuned, tmp_path):
    edited()
    (tmp_path / "net.onnx").write_bytes((tuned[0].folder / "net.onnx").read_bytes())
    settings = {"precision_mode_v2": "mixed_int8", "calibration": "ranges.json"}
    (tmp_path / "net.json").write_text(
        json.dumps({"format": 1, "graph": "net.onnx", "configurations": {"small": settings}})
    )
    manifest = build(tmp_path / "net.json", tmp_path / "out", "--no_compile", "--depfile", tmp_path / "net.d")
    assert types(manifest)["stem"] == "int8"
    assert "ranges.json" in (tmp_path / "net.d").read_text()
    assert ingot("reproduce", "out", cwd=tmp_path).returncode == 0
    assert types(inspect(tmp_path / "net.json", "--precision=original"))["stem"] == "float32"
    edited(lambda file: file["ranges"].update(x=[-9, 9]))
    changed = ingot("reproduce", "out", cwd=tmp_path)
    assert changed.returncode != 0
    assert "ranges.json" in changed.stdout + changed.stderr


def odd_layers() -> Graph:
    """Its one output has a row from each."""
    graph = Graph()
    x, rows = graph.input(floats(16, 16), "x"), []

    def weights(*shape):
        return graph.constant(floats(*shape, seed=len(graph.constants)) / 4)

    def add(y):
        rows.append(graph.op("Reshape", y, graph.constant([1, -1])))

    lifted, tied = graph.op("Add", x, graph.constant(np.float32(2))), weights(16, 16)
    add(graph.op("MatMul", weights(16, 16), lifted, name="weights_first"))
    add(graph.op("MatMul", lifted, weights(2, 16, 8), name="batched"))
    add(graph.op("MatMul", graph.op("Transpose", lifted), tied, name="odd #name"))
    add(graph.op("MatMul", lifted, graph.op("Transpose", tied), name="tied"))
    add(graph.op("Gemm", lifted, weights(16, 16), weights(16, 1), transA=1, alpha=0.5, name="scaled"))
    add(graph.op("Gemm", lifted, weights(16, 16), weights(16, 16), transB=1, name="full_bias"))
    add(graph.op("Gemm", weights(16, 16), lifted, transA=1, name="gemm_first"))
    signal = graph.op(
        "Conv",
        graph.op("Reshape", lifted, graph.constant([1, 8, 32])),
        weights(16, 4, 3),
        group=2,
        name="grouped",
    )
    gated = graph.op("Mul", signal, graph.op("Sigmoid", signal))
    left, right = graph.op_with_outputs("Split", 2, gated, axis=1, num_outputs=2)
    left = graph.op(
        "Resize",
        graph.op("Pad", left, graph.constant([0, 0, 1, 0, 0, 1])),
        "",
        graph.constant(np.array([1, 1, 2], np.float32)),
        mode="linear",
    )
    add(graph.op("Conv", left, weights(8, 8, 1), name="resized"))
    add(
        graph.op(
            "ConvTranspose", right, weights(8, 4, 3), weights(8), group=2, strides=[2], name="transposed"
        )
    )
    inner = helper.make_node("MatMul", [right, weights(30, 8)], ["inner"], "inner")
    branch = helper.make_graph([inner], "then", [], [value("inner", None)])
    other = helper.make_graph(
        [helper.make_node("MatMul", [right, weights(30, 8)], ["other"])], "else", [], [value("other", None)]
    )
    add(
        graph.op(
            "If",
            graph.op("Greater", graph.op("ReduceMax", x, keepdims=0), graph.constant(np.float32(0))),
            then_branch=branch,
            else_branch=other,
        )
    )
    graph.output(graph.op("Concat", *rows, axis=1))
    return graph


def test_every_form_of_layer(tmp_path):
    job = Job.write(odd_layers(), tmp_path)
    job.add_sample("data/loud", 1.5 * floats(16, 16, seed=9))
    result = job.tune(INT8, "--gate=rel_l2<=0.02")
    error, manifest = job.follow(result)
    assert error <= 0.02
    assert (result["trials"], result["nodes"]["narrow"]) == (2, 10)
    products = [
        node for node in manifest["nodes"] if node["op"] in ("MatMul", "Gemm", "Conv", "ConvTranspose")
    ]
    assert [node["dtype"] for node in products] == ["int8"] * 10 + ["float32"] * 2


@pytest.mark.long
def test_an_image_deployment(tmp_path):
    description = image_support.describe(
        tmp_path, image_support.convolution((1, 3, 8, 8), 4), image_support.NORMALISED
    )
    for index, name in enumerate(("data", "held")):
        (tmp_path / name).mkdir()
        cv2.imwrite(tmp_path / name / "frame.png", image_support.frame(20 + index, 12))
    outcome = ingot(
        "tune",
        description,
        "--data=data",
        "--held_out=held",
        INT8,
        "--gate=rel_l2<=0.2",
        QUICK,
        "--json",
        cwd=tmp_path,
    )
    result = json.loads(outcome.stdout)
    assert (result["passed"], result["nodes"]["narrow"]) == (True, 1)
    built = ingot(*shlex.split(result["command"])[1:], "--no_compile", cwd=tmp_path)
    assert built.returncode == 0, built.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    "flags",
    [
        ["--dim=batch=4", "--state=next:x"],
        ["--input_shape=x:-1,16", "--dynamic_batch_size=1,4"],
        ["--dim=batch=4", "--float16_inputs=x"],
    ],
)
def test_states_gears_and_narrow_inputs(flags, tmp_path):
    graph = Graph()
    x = graph.op("Add", graph.input(floats(4, 16), "x"), graph.input(floats(1, 16), "y"))
    x = graph.op("Tanh", graph.op("MatMul", x, graph.constant(floats(16, 16) / 8)), name="next")
    graph.output(graph.op("MatMul", x, graph.constant(floats(16, 8))), x)
    model = graph.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    outcome = ingot(
        "tune", "net.onnx", *flags, "--samples=16", INT8, "--gate=rel_l2<=0.2", QUICK, "--json", cwd=tmp_path
    )
    assert outcome.returncode == 0, outcome.stdout
    assert json.loads(outcome.stdout)["nodes"]["narrow"] == 2


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_a_narrow_model_is_told_what_int8_needs(dtype, tmp_path):
    graph = Graph()
    x, weights = graph.input(floats(4, 16)), graph.constant((floats(16, 16) * 9).astype(dtype))
    if dtype == np.float16:
        graph.output(graph.op("MatMul", graph.op("Cast", x, to=10), weights))
    else:
        graph.output(
            graph.op("MatMul", x, graph.op("DequantizeLinear", weights, graph.constant(np.float32(1))))
        )
    (tmp_path / "net.onnx").write_bytes(graph.model().SerializeToString())
    outcome = ingot("tune", "net.onnx", INT8, GATE, QUICK, cwd=tmp_path)
    assert outcome.returncode == 1
    assert "a float32 model that is not quantised yet" in outcome.stdout
