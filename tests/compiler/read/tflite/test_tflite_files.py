"""What ingot makes of a TFLite file's interface, and how it refuses one."""

import re
import struct

import numpy as np
import pytest

import boards
import harness
from command_support import assert_failed, ingot, inspect, make_model, node, refusal, save, value
from compiler.read.tflite import cases
from tflite_files import Net, filled, micro_results


def small():
    net = Net()
    net.output(cases.dense(net, net.input((1, 6), "int8", 0.1, -7), 4))
    return net


def test_the_header_and_the_manifest_give_the_quantisation(tmp_path):
    net = small()
    program = harness.generate(net.save(tmp_path), tmp_path)
    macros = dict(re.findall(r"#define net_(\w+) \(?([^f)\n]+)", (program.folder / "net.h").read_text()))
    for side, tensor in (("input", net.graph.tensors[0]), ("output", net.graph.tensors[-1])):
        (port,), given = program.manifest[side + "s"], tensor.quantization
        assert (port["dtype"], port["shape"]) == ("int8", tensor.shape)
        assert np.float32(macros[side.upper() + "_0_SCALE"]) == np.float32(port["scale"]) == given.scale[0]
        assert int(macros[side.upper() + "_0_ZERO_POINT"]) == port["zero_point"] == given.zeroPoint[0]


def test_the_contents_tell_the_format_and_a_description_may_name_the_file(tmp_path):
    (tmp_path / "net.bin").write_bytes(small().bytes())
    (tmp_path / "net.json").write_text('{"format": 1, "graph": "net.bin"}')
    assert inspect(tmp_path / "net.json")["inputs"][0]["dtype"] == "int8"


def test_int4_weights_equal_tflite_micro(tmp_path):
    net = small()
    weights = net.graph.tensors[1]
    weights.type = 17
    net.model.buffers[weights.buffer].data = net.random.integers(0, 256, 12, dtype=np.uint8)
    weights.quantization.scale *= 16
    net.graph.tensors[2].quantization.scale *= 16
    net.model.buffers[net.graph.tensors[2].buffer].data = np.zeros(16, np.uint8)
    program, frames = harness.build(net.save(tmp_path), tmp_path), net.frames(3)
    for frame, expected in zip(frames, micro_results(net.bytes(), frames), strict=True):
        harness.assert_same_bits(program.run(frame)[0], expected[0])


def test_operators_that_ingot_lacks_are_all_named(tmp_path):
    net = Net()
    x = net.input((4,), "float32")
    net.output(*(net.op(op, x) for op in ("FlexErf", "SignalFramer", "UNIQUE", "STABLEHLO_ADD")))
    message = refusal(net.save(tmp_path))
    for phrase in (
        "FlexErf",
        "a Flex operator",
        "SignalFramer",
        "a custom operator",
        "UNIQUE",
        "BUILTIN_163",
    ):
        assert phrase in message


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    net = Net()
    net.output(net.op("WHILE", net.input((), "bool"), kind="While"))
    assert re.search("nest deeper|far more parts", refusal(net.save(tmp_path)))


def test_a_loop_that_collects_its_rows_stays_a_loop(tmp_path):
    net = Net()
    cases.listing(net, "float32", turns=150)
    assert len(harness.generate(net.save(tmp_path), tmp_path).manifest["kernels"]) < 20


@pytest.mark.parametrize(("turns", "is_open"), [(3, False), (4000, False), (1 << 30, True), (20, True)])
def test_only_an_open_axis_may_grow_in_a_loop(turns, is_open, tmp_path):
    net = Net()
    carried = (net.integers(0), net.input((1,), "float32"))
    results = [net.tensor((), "int32"), net.tensor((turns + 1,), "float32")]
    net.node("WHILE", carried, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    net.output(results[1])
    net.output(cases.less(net, cases.arguments(net, *carried)[0], net.integers(turns)))
    turn, x = cases.arguments(net, *carried)
    net.graph.tensors[x.index].shapeSignature = [-1 if is_open else 1]
    longer = net.op("CONCATENATION", x, net.constant(np.ones(1, np.float32)), kind="Concatenation")
    net.output(net.op("ADD", turn, net.integers(1), kind="Add"), longer)
    if turns == 20:
        assert inspect(net.save(tmp_path))["outputs"][0]["shape"] == [21]
    else:
        assert "give it one type and one shape" in refusal(net.save(tmp_path))


def test_damaged_options_of_a_custom_operator_are_refused(tmp_path):
    net = Net()
    net.output(net.op("SignalRfft", net.input((8,), "int16"), shape=(10,), fft_length=8))
    (operator,) = net.graph.operators
    whole = operator.customOptions
    for operator.customOptions in (whole[:0], whole[:-1], whole[-3:], whole[1:], np.full(9, 255, np.uint8)):
        assert re.search("damaged|lacks the option", refusal(net.save(tmp_path)))


def tune_a_float_file(folder, dtype):
    """No mixlist can name its one operator."""
    net = Net()
    net.output(cases.dense(net, net.input((1, 6), "float32"), 4))
    for name, (array,) in zip(("data", "others"), net.frames(2), strict=True):
        (folder / name).mkdir()
        np.save(folder / name / "x.npy", array)
    flags = ("--data", "data", "--held_out", "others", "--to", dtype, "--gate", "cosine>=0.9", "-o", "plan")
    return ingot("tune", net.save(folder), *flags, cwd=folder)


@pytest.mark.long
def test_a_float_file_is_not_quantised(tmp_path):
    assert_failed(tune_a_float_file(tmp_path, "int8"), 2, "TFLite's converter")


@pytest.mark.long
def test_a_plan_may_have_an_empty_mixlist(tmp_path):
    result = tune_a_float_file(tmp_path, "float16")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "plan/ops_info.json").read_text() == "{}\n"


@pytest.mark.parametrize("shape", [(1 << 24, 4, 5, 3), (1, 1 << 24, 5, 3)])
def test_a_map_of_very_many_lines_is_planned(shape, tmp_path):
    net = Net()
    net.output(cases.conv(net, cases.conv(net, cases.source(net, "int8", *shape), 4, (1, 1)), 4, (1, 1)))
    assert inspect(net.save(tmp_path), "--target", "cortex_m4")["inputs"][0]["shape"] == list(shape)


def test_an_onnx_file_cannot_name_the_operators(tmp_path):
    model = make_model([node("RELU", "x", "y", domain="tflite")], [value("x")], [value("y")])
    assert "not supported" in refusal(save(model, tmp_path))


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ("net.model.version = 2", "version 2"),
        ("net.model.subgraphs = []", "uses subgraph 0"),
        ("net.model.metadata = [filled('Metadata', name='COMPRESSION_METADATA')]", "compressed"),
        ("operator.opcodeIndex = 1", "uses operator code 1"),
        ("operator.inputs[0] = 9", "uses tensor 9"),
        ("operator.builtinOptions.fusedActivationFunction = 4", "fused activation"),
        ("weights.buffer = 9", "uses buffer 9"),
        ("weights.shape = [4, 7]", "takes 28 bytes, not 24"),
        ("weights.sparsity = filled('SparsityParameters')", "sparse"),
        ("weights.quantization.scale = [1, 2, 3]", "3 scales"),
        ("net.model.buffers[1] = filled('Buffer', offset=1 << 40, size=24)", "truncated or damaged"),
        ("x.shape = [-1, 6]", "negative"),
        ("x.type = y.type = 0; weights.quantization = None", "no symmetric scale"),
        (
            "x.type = y.type = 3; x.quantization.zeroPoint = y.quantization.zeroPoint = [0]",
            "must be uint8",
        ),
        ("x.quantization.zeroPoint = [128]", "zero point, 128"),
        ("x.quantization.scale = [np.nan]", "scale of"),
        ("y.quantization = None", "scales are missing"),
    ],
)
def test_a_fault_is_named(change, phrase, tmp_path):
    net = small()
    (x, weights, _, y), (operator,) = net.graph.tensors, net.graph.operators
    exec(
        change,
        {"net": net, "x": x, "y": y, "weights": weights, "operator": operator, "filled": filled, "np": np},
    )
    assert phrase in refusal(net.save(tmp_path))


@pytest.mark.parametrize("step", [41, pytest.param(1, marks=pytest.mark.long)])
def test_a_truncated_file_is_refused(step, tmp_path):
    whole, path = small().bytes(), tmp_path / "cut.tflite"
    for length in range(0, len(whole.rstrip(b"\0")), step):
        path.write_bytes(whole[:length])
        assert_failed(ingot("inspect", path), 2, "cut.tflite", "truncated")


def test_offsets_that_share_one_long_name_are_refused(tmp_path):
    net = small()
    net.graph.tensors[0].name = "x" * 20000
    net.graph.tensors += [filled("Tensor") for _ in range(2000)]
    data = bytearray(net.bytes())
    start = data.index(struct.pack("<I", len(net.graph.tensors))) + 4
    (first,) = struct.unpack_from("<I", data, start)
    for index in range(4, len(net.graph.tensors)):
        struct.pack_into("<I", data, start + 4 * index, first - 4 * index)
    (tmp_path / "net.tflite").write_bytes(data)
    assert "far more parts" in refusal(tmp_path / "net.tflite")


def test_a_risc_v_without_atomics_needs_no_library(tmp_path):
    program = harness.generate(small().save(tmp_path), tmp_path, target="generic")
    sysroot = harness.execute("arm-none-eabi-gcc", "-print-file-name=../../../arm-none-eabi/include").strip()
    core = ("--target=riscv32", "-march=rv32imc", "-isystem", sysroot)
    harness.execute("clang", *core, "-O1", "-c", program.c_file, "-o", "net.o", cwd=tmp_path)
    needed = harness.execute("nm", "--undefined-only", "--just-symbols", tmp_path / "net.o").split()
    assert [name for name in needed if not name.startswith("mem")] == []


# Conversions have floats.
@pytest.mark.parametrize("case", [case for case in cases.CASES if not re.search("float32|conversions", case)])
@pytest.mark.long(but_one_in=100)
def test_integers_need_no_floating_point_on_a_cortex_m0(case, tmp_path):
    program = harness.generate(cases.make(case).save(tmp_path), tmp_path, target="generic")
    compiler = boards.BOARDS["cortex_m4"].compiler[0]
    harness.execute(compiler, "-mcpu=cortex-m0", "-O1", "-c", program.c_file, "-o", "net.o", cwd=tmp_path)
    needed = harness.execute(
        "arm-none-eabi-nm", "--undefined-only", "--just-symbols", tmp_path / "net.o"
    ).split()
    integer_helpers = r"mem\w+|__aeabi_(l(mul|asr|ls[lr])|u?[il]div(mod)?)|__gnu_thumb1_case\w+"
    assert [name for name in needed if not re.fullmatch(integer_helpers, name)] == []
