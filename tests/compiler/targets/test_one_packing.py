"""The targets of a list read one copy of each layer's weights, and get the bits that they have alone."""

import re
from collections.abc import Sequence

import ml_dtypes
import numpy as np
import pytest

import emulation
import harness
from compiler.integers.convolutions import SAME
from compiler.integers.test_blocks import Blocks
from compiler.kernels.sweep import flattened
from compiler.ops.ml.test_trees import Forests
from graphs import BFLOAT16

pytestmark = pytest.mark.skipif("avx2" not in emulation.NATIVE, reason="it runs builds for x86-64")

ARRAY = re.compile(r"static const [a-z]+(\d*)\w* (weight_\w+)\[(\d+)\]")


class Layers(Blocks):
    def drawn(self, shape: Sequence[int], dtype: object) -> np.ndarray:
        if np.dtype(dtype).kind in "iu":
            return self.generator.integers(0, 256, shape).astype(dtype)
        return (self.random(*shape) / 8).astype(dtype)

    def layer(self, x_shape: Sequence[int | str], shape: Sequence[int], dtype: object, **attributes) -> None:
        """A convolution if the weights have four axes, and otherwise a matrix product."""
        op, weights = "Conv" if len(shape) == 4 else "MatMul", self.constant(self.drawn(shape, dtype))
        if dtype is np.int8:
            x = self.tensor(*x_shape, fill=lambda actual, _: self.drawn(actual, np.uint8))
            zero = self.constant(np.uint8(77 * (len(self.outputs) % 2)))
            self.case(f"{op}Integer", x, weights, zero, **attributes)
        else:
            bias = self.constant(self.drawn((shape[0], 1, 1) if op == "Conv" else shape[-1:], dtype))
            self.case("Add", self.op(op, self.tensor(*x_shape, dtype=dtype), weights, **attributes), bias)


def products() -> Layers:
    g = Layers(22, rows=(1, 30))
    g.layer((30, 420), (420, 61), np.float32)
    g.layer((1, 9), (9, 100), np.float32)
    g.layer((12, 20), (20, 23), np.float32)
    g.layer(("rows", 12), (12, 90), np.float32)
    g.layer((3, 6, 10), (3, 10, 41), BFLOAT16)
    g.layer((120, 140), (140, 125), np.float16)
    g.layer((1, 6, 9, 9), (70, 3, 3, 3), np.float32, group=2, strides=[2, 2], **SAME)
    return g


def winograd() -> Layers:
    g = Layers(22, side=(1, 12))
    g.layer((1, 70, 8, 8), (61, 70, 3, 3), np.float32, **SAME)
    g.layer((1, 64, 8, 8), (94, 32, 3, 3), np.float16, group=2, **SAME)
    g.layer((1, 32, "side", "side"), (48, 32, 3, 3), np.float32, **SAME)
    # Such a tile is computed from the taps themselves.
    spiked = g.tensor(1, 32, 8, 8, fill=lambda shape, _: g.random(*shape) ** 25)
    g.case("Conv", spiked, g.weights(64, 32, 3, 3), **SAME)
    return g


def few_filters_and_windows() -> Layers:
    g = Layers(22)
    for filters, dtype in ((2, np.float32), (5, np.float32), (4, np.float16), (4, np.int8), (7, np.int8)):
        g.layer((1, 6, 5, 64), (2 * filters, 3, 3, 3), dtype, group=2, **SAME)
    for channels, dtype in ((37, np.float32), (20, np.float16), (21, np.int8)):
        g.layer((1, channels, 5, 6), (channels, 1, 3, 3), dtype, group=channels, **SAME)
    return g


def integers() -> Layers:
    g = Layers(22)
    g.layer((30, 900), (900, 61), np.int8)
    g.layer((12, 75), (75, 90), np.int8)
    g.layer((1, 70), (70, 100), np.int8)
    g.layer((1, 6, 9, 9), (70, 3, 3, 3), np.int8, group=2, **SAME)
    g.layer((1, 64, 8, 8), (61, 64, 3, 3), np.int8, **SAME)
    return g


def levels() -> Layers:
    g = Layers(rows=(1, 20))
    g.matmul(1, 64, 70, ml_dtypes.int4, 32)
    g.matmul(13, 75, 50, ml_dtypes.uint2, 16, real=np.float16)
    g.conv((1, 32, 8, 8), 47, 3, ml_dtypes.int4, 16)
    g.n_bits(("rows",), 64, 45, 4, 32, "packed", 0)
    g.n_bits((5,), 64, 61, 4, 32, "packed", 4)
    return g


def forests() -> Forests:
    g = Forests()
    g.ensemble("TreeEnsembleRegressor", n_targets=3, **g.numbered("target", g.some_of(3)))
    return g


# With what the C of x86-64 must have, so that each way of reading strips is tried.
KINDS = {
    products: [r"streaming_in_strips", r"float32_panels_in_strips", r"vf_load_float16\(packed \+ k"],
    winograd: [r"_fetching_\d", r"_of_32_in_strips", r"weights_float16_\w+_in_strips"],
    few_filters_and_windows: [
        *(rf"_copy_weights\(const {each}" for each in ("float", "uint16_t", "int8_t")),
        r"channel % 16",
    ],
    integers: [r"find_offsets_in_strips", r"guarded_\w+_in_strips", r"weights_int8_\w+_in_strips"],
    levels: [r"unpack_\w+_in_strips", r"multiply_bytes_\w+_in_strips", r"tile_1x\w+_in_strips"],
    forests: [],
}


def weight_bytes(g, folder, target, flags) -> dict[str, int]:
    program = harness.generate(g.model(), folder, target=target, flags=[*flags, "--weights=inline"])
    arrays = ARRAY.findall(program.c_file.read_text())
    assert arrays
    return {name: int(bits or 32) // 8 * int(count) for bits, name, count in arrays}


def assert_stored_once(g, folder, targets, flags):
    """Each tensor is as large as in the single build that pads it most."""
    shared = weight_bytes(g, folder, ",".join(targets), flags)
    singles = [weight_bytes(g, folder, target, flags) for target in targets]
    for name, size in shared.items():
        assert size <= max(single.get(name, 0) for single in singles), name
    assert len(shared) <= min(map(len, singles))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "targets",
    [
        ("avx512_vnni", "avx512", "avx2", "sse2"),
        pytest.param(("avx2", "sse2", "generic"), marks=pytest.mark.long),
        pytest.param(("neon_dot", "neon"), marks=pytest.mark.long),
    ],
    ids=",".join,
)
def test_the_weights_are_stored_once(tmp_path, kind, targets):
    g = kind()
    assert_stored_once(g, tmp_path, targets, g.flags())


def test_gears_and_targets_share_them_too(tmp_path):
    g = Layers(22, batch=(1, 48))
    g.layer(("batch", 24), (24, 200), np.float32)
    assert_stored_once(
        g, tmp_path, ("avx512", "avx2"), ["--input_shape=x0:-1,24", "--dynamic_batch_size=1,48"]
    )


@pytest.mark.parametrize("kind", [kind for kind, variants in KINDS.items() if variants])
@pytest.mark.parametrize(
    ("target", "sanitizers"),
    [
        ("x86-64", ""),
        *(
            pytest.param(target, "address,undefined", marks=pytest.mark.long)
            for target in ("x86-64", "avx2,sse2,generic")
        ),
        pytest.param("arm64", "", marks=pytest.mark.long),
    ],
)
def test_each_target_reads_its_own_columns(tmp_path, kind, target, sanitizers):
    """As arrays in the C, the tensors have ends that the sanitizer guards."""
    g = kind()
    program = g.build(tmp_path, ["--weights=inline"], target=target, sanitizers=sanitizers, share_all=True)
    single = g.build(tmp_path, target="avx2", sanitizers="")
    for end in (1, 0) if g.ranges else (1,):
        g.resize({name: span[end] for name, span in g.ranges.items()})
        expected = single.run(g.arrays)
        for each in set(program.manifest["targets"]) & {*emulation.RUNNABLE, "neon", "neon_dot"}:
            outputs = program.run(g.arrays, 2, ["--target", each])
            for name, actual, wanted in zip(g.outputs, outputs, expected, strict=True):
                harness.assert_same_bits(actual, wanted, f"{name} on {each}")
    source = flattened(program.c_file.read_text())
    assert target != "x86-64" or not [variant for variant in KINDS[kind] if not re.search(variant, source)]


def test_a_winograd_tile_may_have_fewer_planes_than_a_panel_has_strips(tmp_path):
    g = Layers(22)
    g.layer((1, 256, 48, 3), (512, 256, 1, 2), np.float32)
    assert "_fetching_4" in harness.generate(g.model(), tmp_path, target="x86-64").c_file.read_text()
