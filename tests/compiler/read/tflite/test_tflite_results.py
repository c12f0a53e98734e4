"""Quantised TFLite files give TFLite Micro's bits, and float ones agree with LiteRT."""

import subprocess

import numpy as np
import pytest

import boards
import emulation
import harness
import tflite_files
from command_support import ROOT, SECONDS
from compiler.read.tflite import cases

MLPERF_TINY = ROOT.parent / "shared" / "data" / "tflite"
BEYOND_MICRO = ("curves-int8", "unsigned-uint8")
QUANTISED = [case for case in cases.CASES if "float32" not in case]


def results_of(program, frames):
    """A board starts afresh for each frame."""
    if program.target in boards.BOARDS:
        return [program.run(frame) for frame in frames]
    command = [*emulation.tools(program.target, "gcc").runner, program.folder / program.name, "--stream"]
    stream = b"".join(array.tobytes() for frame in frames for array in frame)
    written = subprocess.run(
        command, input=stream, capture_output=True, timeout=5 * SECONDS, check=True
    ).stdout
    ports = [
        (f"f{index}", port["dtype"], tuple(port["shape"]))
        for index, port in enumerate(program.manifest["outputs"])
    ]
    return [list(record) for record in np.frombuffer(written, ports)]


def assert_agrees(path, frames, folder, is_float=False, oracle=None, **options):
    program = harness.build(path, folder, **options)
    if program.target in boards.BOARDS and program.manifest.get("states"):
        frames = frames[:1]
    oracle = oracle or (tflite_files.litert_results if is_float else tflite_files.micro_results)
    expected = oracle(path.read_bytes(), frames)
    actual = results_of(program, frames)
    for index, port in enumerate(program.manifest["outputs"]):
        ours, theirs = (np.array([frame[index] for frame in results]) for results in (actual, expected))
        if is_float:
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, err_msg=port["name"], strict=True)
        elif port["dtype"] == "uint8" and oracle == tflite_files.litert_results:
            misses = abs(ours.astype(int) - theirs)  # LiteRT rounds a product once
            assert misses.max() <= 1 and misses.mean() < 0.02, port["name"]
        else:
            harness.assert_same_bits(ours, theirs, port["name"])
            assert len(np.unique(theirs)) > 2, port["name"]


def check(case, folder, seed=0, count=30, **options):
    net = cases.make(case, seed)
    oracle = tflite_files.litert_results if case in BEYOND_MICRO else None
    assert_agrees(net.save(folder), net.frames(count), folder, "float32" in case, oracle, **options)


@pytest.mark.parametrize("case", [case for case in cases.CASES if case.endswith("int8")])
def test_bytes_equal_tflite_micro(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.parametrize("case", [case for case in cases.CASES if case.endswith("int16")])
@pytest.mark.long(but_one_in=100)
def test_words_equal_tflite_micro(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.parametrize("case", [case for case in cases.CASES if case.endswith("float32")])
@pytest.mark.long(but_one_in=100)
def test_floats_agree_with_litert(case, tmp_path):
    check(case, tmp_path, count=5)


@pytest.mark.parametrize("group", ["layers", "transposed", "lstm"])
@pytest.mark.long(but_one_in=100)
def test_dynamic_range_weights_stand_for_floats(group, tmp_path):
    exact, narrow = (cases.make(f"{group}-float32") for _ in range(2))
    depthwise = tflite_files.schema().BuiltinOperator.DEPTHWISE_CONV_2D
    for operator in narrow.graph.operators:
        for place, index in enumerate(operator.inputs):
            tensor = exact.graph.tensors[index]
            if index >= 0 and tensor.buffer and len(tensor.shape) > 1:
                buffer = exact.model.buffers[tensor.buffer]
                weights = buffer.data.view(np.float32).reshape(tensor.shape)
                axis = 3 if narrow.model.operatorCodes[operator.opcodeIndex].builtinCode == depthwise else 0
                others = tuple(each for each in range(weights.ndim) if each != axis or group == "lstm")
                scales = abs(weights).max(others, keepdims=True) / 127
                levels = np.round(weights / scales).astype(np.int8)
                operator.inputs[place] = narrow.constant(levels, scales.ravel(), axis=axis).index
                buffer.data = (levels * scales).ravel().view(np.uint8)

    def oracle(_, frames):
        return tflite_files.litert_results(exact.bytes(), frames)

    assert_agrees(narrow.save(tmp_path), narrow.frames(3), tmp_path, is_float=True, oracle=oracle)


@pytest.mark.parametrize("target", harness.ALL_TARGETS)
@pytest.mark.parametrize("case", QUANTISED)
@pytest.mark.long
def test_every_target_equals_tflite_micro(case, target, tmp_path):
    count = 3 if target in boards.BOARDS else 30
    check(case, tmp_path, seed=1 + harness.ALL_TARGETS.index(target), count=count, target=target)


@pytest.mark.parametrize("case", cases.CASES)
@pytest.mark.long
def test_nothing_is_undefined(case, tmp_path):
    check(
        case, tmp_path, seed=21, count=5, target="generic", compiler="clang", sanitizers="address,undefined"
    )


@pytest.mark.parametrize("target", [harness.TARGETS[0], "generic", *boards.BOARDS])
@pytest.mark.parametrize(
    "name", ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8", "pretrainedResnet"]
)
@pytest.mark.long
def test_mlperf_tiny(name, target, tmp_path):
    path, is_float = MLPERF_TINY / f"{name}.tflite", name == "pretrainedResnet"
    if not path.exists():
        pytest.skip(f"{path} is missing")
    graph = tflite_files.schema().Model.GetRootAs(path.read_bytes()).Subgraphs(0)
    shape, random = graph.Tensors(graph.Inputs(0)).ShapeAsNumpy(), np.random.default_rng(0)
    frames = [[tflite_files.draw(random, shape, "int8")] for _ in range(5 if is_float else 200)]
    frames = [[frame[0] + np.float32(128)] for frame in frames] if is_float else frames
    assert_agrees(path, frames, tmp_path, is_float, target=target, optimisation="-O2")
