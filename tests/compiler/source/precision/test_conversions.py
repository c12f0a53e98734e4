"""Conversions agree with ml_dtypes and en_dtypes on every pattern and on both sides of every rounding
boundary: in vector code, in scalar code, and at build time."""

import en_dtypes
import numpy as np
import pytest

import harness
from graphs import BFLOAT16, Graph

TYPES = {"float16": np.dtype(np.float16), "bfloat16": BFLOAT16, "hifloat8": np.dtype(en_dtypes.hifloat8)}


def every_value(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)


def probes(dtype):
    """Every value and midpoint (also where infinity starts), their neighbours, and the extremes."""
    values = every_value(dtype)
    finite = np.unique(values[np.isfinite(values)]).astype(np.float64)
    beyond = finite[-1] * 1.5 if dtype.itemsize == 1 else 2 * finite[-1] - finite[-2]
    steps = np.concatenate([[-beyond], finite, [beyond]])
    limits = np.finfo(np.float32)
    extremes = [sign * value for sign in (1, -1) for value in (0.0, limits.max, limits.smallest_subnormal)]
    points = np.concatenate([values, ((steps[1:] + steps[:-1]) / 2), extremes]).astype(np.float32)
    signalling = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf), signalling])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", harness.TARGETS)
@pytest.mark.parametrize("name", TYPES)
def test_rounding_storing_and_loading_match_the_oracle(name, target, tmp_path):
    x = probes(TYPES[name])
    expected = x.astype(TYPES[name]).astype(np.float32)
    order = np.arange(x.size)[::-1].copy()
    graph = Graph()
    data, one = graph.input(x), graph.input(np.float32(1))
    positions = graph.input(order)
    # Two readers keep a tensor in memory; one reader lets its rounding stay in registers. Picking single
    # elements is scalar work without narrow_index.
    for kind, source in (("vector", data), ("scalar", graph.op("GatherElements", data, positions))):
        stored = graph.op("Mul", source, one, name=f"narrow_stored_{kind}")
        graph.output(graph.op("Identity", stored), graph.op("GatherElements", stored, positions))
    graph.output(graph.op("Mul", data, one, name="narrow_in_registers"))
    graph.output(graph.op("GatherElements", data, positions, name="narrow_in_scalar_registers"))
    graph.output(graph.op("Mul", graph.constant(x), one, name="narrow_weights"))
    graph.output(graph.op("GatherElements", data, positions, name="narrow_stored_by_scalar_code"))
    graph.output(graph.op("Identity", "narrow_stored_by_scalar_code"))
    rules = [f"{node.name}::OutputDtype:{name}" for node in graph.nodes if node.name.startswith("narrow_")]
    rules[rules.index(f"narrow_weights::OutputDtype:{name}")] = (
        f"narrow_weights::InputDtype:{name},OutputDtype:float32"
    )
    (tmp_path / "rules.cfg").write_text("\n".join(rules))
    flags = ["--customize_dtypes", tmp_path / "rules.cfg", "--is_weight_clip=0", "--weights=incbin"]
    flags += ["--disable_rewrite", "narrow_index"]
    result = harness.run(graph.model(), graph.arrays, tmp_path, target=target, flags=flags, cflags=["-I."])

    backwards = expected[::-1]
    wanted = [expected, backwards, backwards, expected, expected, backwards, expected, backwards, backwards]
    for output, actual, values in zip(graph.outputs, result.outputs, wanted, strict=True):
        harness.assert_same_bits(actual, np.ascontiguousarray(values), output)
    narrow_bytes = x.size * TYPES[name].itemsize
    assert [buffer["bytes"] for buffer in result.manifest["buffers"]].count(narrow_bytes) >= 3
    assert result.manifest["memory"]["weight_bytes"] == narrow_bytes
    assert {kernel["tier"] for kernel in result.manifest["kernels"]} == {"vector", "scalar"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", TYPES)
def test_weights_are_stored_as_the_oracle_s_bit_patterns(name, tmp_path):
    x = probes(TYPES[name])
    x = x[~np.isnan(x)]
    graph = Graph()
    graph.output(graph.op("Mul", graph.constant(x), graph.input(np.float32(1)), name="product"))
    (tmp_path / "rules.cfg").write_text(f"product::InputDtype:{name}\n")
    flags = ["--customize_dtypes", tmp_path / "rules.cfg", "--is_weight_clip=0", "--weights=incbin"]
    program = harness.generate(graph.model(), tmp_path, flags=flags)
    bits = f"u{TYPES[name].itemsize}"
    stored = np.fromfile(program.folder / f"{program.name}.weights", bits, x.size)
    np.testing.assert_array_equal(stored, x.astype(TYPES[name]).view(bits))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", harness.FLOAT_TARGETS)
@pytest.mark.long(but_one_in=len(harness.FLOAT_TARGETS))
def test_every_hifloat8_passes_through_products_and_bounds(target, tmp_path):
    """Kernels widen whole runs in a way of their own, and a store rounds in place of what a bound reads."""
    dtype, graph, expected = TYPES["hifloat8"], Graph(), []
    values, eye = every_value(dtype), np.eye(37, dtype=np.float32)
    for some in (values[np.isfinite(values)], values):
        matrix = np.resize(some, (37, 64))
        for left, right in ((eye, matrix), (eye[35:36], matrix), (matrix.T.copy(), eye)):
            graph.output(graph.op("MatMul", graph.input(left), graph.constant(right)))
            expected.append((left[:, :, None] * right).sum(1) + 0)
    x = probes(dtype)
    rounded = x.astype(dtype).astype(np.float32)
    for low, high in ((0, 6), (-1, 1), (-np.inf, np.inf)):
        product = graph.op("Mul", graph.input(x), graph.input(np.float32(1)))
        bounded = graph.op("Clip", product, *(graph.constant(np.float32(each)) for each in (low, high)))
        graph.output(graph.op("GatherElements", bounded, graph.input(np.arange(x.size))))
        expected.append(np.clip(rounded, low, high))
    rules = "OpType::MatMul:InputDtype:hifloat8,hifloat8\nOpType::Mul:OutputDtype:hifloat8\n"
    (tmp_path / "rules.cfg").write_text(rules + "OpType::Clip:OutputDtype:hifloat8\n")
    flags = ["--customize_dtypes", tmp_path / "rules.cfg", "--is_weight_clip=0"]
    result = harness.run(graph.model(), graph.arrays, tmp_path, target=target, flags=flags)
    for output, actual, wanted in zip(graph.outputs, result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, output)
