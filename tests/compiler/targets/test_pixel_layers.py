"""The kernels of a Cortex-M that go pixel by pixel, against NumPy and TFLite Micro."""

import os
import subprocess

import numpy as np
import pytest

import harness
import integer_rule as rule
import tflite_files
from boards import BOARDS, write_main
from command_support import INGOT, ROOT, SECONDS
from compiler.integers.convolutions import SAME, Layers
from compiler.read.tflite import cases as operators


def layers() -> Layers:
    """Ragged depths, columns and counts of pixels, with each kind of window."""
    cases = Layers()

    def add(x_shape, shape, zero, dtype=np.uint8, **attributes):
        """The input has its channels last, unless it has three."""
        x, weights = rule.levels(cases.rng, x_shape, dtype), rule.levels(cases.rng, shape, np.int8)
        if x_shape[1] == 3:
            source = cases.input(x)
        else:
            order = [0, x.ndim - 1, *range(1, x.ndim - 1)]
            source = cases.op(
                "Transpose", cases.input(np.ascontiguousarray(np.moveaxis(x, 1, -1))), perm=order
            )
        zero_point = cases.constant(np.array(zero, dtype))
        result = cases.op("ConvInteger", source, cases.constant(weights), zero_point, **attributes)
        cases.expect(result, rule.conv(x.astype(np.int64) - zero, weights, **attributes), np.int32)

    add((1, 5, 9, 7), (7, 5, 3, 3), 77, strides=[2, 2], **SAME)
    add((1, 3, 5, 5), (8, 3, 3, 2), 0, dilations=[2, 1], pads=[2, 0, 1, 3])
    add((2, 20, 3, 3), (12, 20, 1, 1), 255, strides=[2, 1])
    add((1, 1, 9, 5), (4, 1, 5, 4), -83, np.int8, pads=[2, 1, 2, 2])
    add((1, 36, 1, 1), (10, 36, 1, 1), 5, np.int8)
    add((1, 32, 1, 1), (4, 32, 1, 1), -128, np.int8)
    add((1, 48, 1, 1), (7, 48, 1, 1), 200)
    add((1, 20, 1, 1), (3, 20, 1, 1), 0)
    add((1, 5, 2, 2), (6, 5, 3, 3), 31, pads=[1, 0, 0, 1])
    add((1, 4, 11), (5, 4, 3), 128)
    add((2, 8, 5, 4), (8, 1, 3, 3), 0, group=8, **SAME)
    add((1, 4, 8, 9), (4, 1, 5, 3), 201, group=4, strides=[2, 1], dilations=[1, 2], pads=[1, 2, 3, 0])
    add((1, 12, 7), (12, 1, 3), 9, group=12, pads=[1, 1])
    return cases


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.parametrize(
    "optimisation", ["-O2", *(pytest.param(each, marks=pytest.mark.long) for each in ("-O0", "-Os", "-O3"))]
)
def test_exact_sums(tmp_path, target, optimisation):
    cases = layers()
    program = harness.build(cases.model(), tmp_path, target=target, optimisation=optimisation, share_all=True)
    for name, actual in zip(cases.outputs, program.run(cases.arrays, threads=2), strict=True):
        np.testing.assert_array_equal(actual, cases.expected[name], name, strict=True)
    assert program.c_file.read_text().count("pixel by pixel, input") == len(cases.outputs)


def rescalings() -> tflite_files.Net:
    """Every byte, by factors that make ties of either sign, that vanish, or that need no shift."""
    net = tflite_files.Net()
    x = net.input((1, 16, 16, 4), "int8", 1.0, 3)
    small, large = [2**-2, 2**-5, 0.37, 2**-40], [0.5, 0.75, 2**-3, 1.7]
    for factors in (small, large):
        for biases in ([0, -16, 5, 2**31 - 200], [-(2**31) + 200, 1, -7, -(2**31) + 200]):
            scales = np.float32(factors)
            weights = net.constant(np.ones((1, 1, 1, 4), np.int8), scales, axis=3)
            bias = net.constant(np.int32(biases if factors is small else [0, 1, -4, 9]), scales)
            options = {"strideH": 1, "strideW": 1, "depthMultiplier": 1, "grid": (1.0, -9)}
            net.output(net.op("DEPTHWISE_CONV_2D", x, weights, bias, kind="DepthwiseConv2D", **options))
    return net


@pytest.mark.parametrize("target", BOARDS)
def test_rescalings_equal_tflite_micro(tmp_path, target):
    net, x = rescalings(), np.arange(-128, 128, dtype=np.int8).repeat(4).reshape(1, 16, 16, 4)
    program = harness.build(net.save(tmp_path), tmp_path, target=target, flags=["--max_threads", "1"])
    for actual, expected in zip(
        program.run([x]), tflite_files.micro_results(net.bytes(), [[x]])[0], strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert "_rescale_down(result" in program.c_file.read_text()


@pytest.mark.parametrize(("target", "core"), [("generic", "cortex-m0"), ("cortex_m4", "cortex-m4")])
@pytest.mark.long
def test_a_model_of_integers_links_no_floating_point(tmp_path, target, core):
    program = harness.generate(operators.make("network-int8").save(tmp_path), tmp_path, target=target)
    compiler = ("arm-none-eabi-gcc", f"-mcpu={core}", "-mthumb", "-mfloat-abi=soft", "-O2", "-nostartfiles")
    harness.execute(*compiler, program.c_file, f"-Wl,--entry={program.name}_run", "-o", tmp_path / "alone")
    symbols = harness.execute("arm-none-eabi-nm", tmp_path / "alone")
    assert f"{program.name}_run" in symbols
    assert "__aeabi_f" not in symbols
    assert "__aeabi_d" not in symbols


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.long
def test_clang_takes_the_assembly(tmp_path, target):
    net = operators.make("network-int8")
    program, board = harness.generate(net.save(tmp_path), tmp_path, target=target), BOARDS[target]
    clang = (
        "clang",
        "--target=arm-none-eabi",
        "-ffreestanding",
        *board.compiler[1:],
        "-O2",
        *harness.WARNINGS,
    )
    harness.execute(*clang, "-c", program.c_file, "-o", "net.o", cwd=program.folder)
    main = write_main(program.folder, program.name)
    harness.execute(*board.compiler, "net.o", main, *board.linking, "-o", program.name, cwd=program.folder)
    frames = net.frames(1)
    for actual, expected in zip(
        program.run(frames[0]), tflite_files.micro_results(net.bytes(), frames)[0], strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.long
def test_the_firmware_hears_its_sample(tmp_path):
    model = ROOT.parent / "shared" / "data" / "tflite" / "kws_ref_model.tflite"
    if not model.exists():
        pytest.skip(f"{model} is missing")
    variables = os.environ | {"INGOT": str(INGOT), "KWS_MODEL": str(model), "KWS_OUT": str(tmp_path)}
    command = [ROOT / "models" / "kws" / "spot"]
    assert subprocess.check_output(command, env=variables, text=True, timeout=SECONDS) == "yes\n"
