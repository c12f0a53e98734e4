"""float64 and the wide integers reach a narrow float in one rounding, wherever they are converted."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype as code_of

import harness
from compiler.ops.per_element import ExactCases
from compiler.read.descriptions import describing
from graphs import BFLOAT16

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT16 = np.dtype(np.float16)


def rounded(values, dtype):
    """ml_dtypes goes through float32, so Python's exact fractions round for it."""
    if dtype == FLOAT16:
        return values.astype(dtype)

    def nearest(value):
        step = Fraction(2) ** max(math.frexp(value)[1] - 8, -133)
        return math.copysign(round(Fraction(value) / step) * step, value)

    return np.array([nearest(each) if math.isfinite(each) else each for each in values.tolist()]).astype(
        dtype
    )


def floats_around_ties(dtype):
    highest = np.array(np.inf, dtype).view(np.uint16) - 1
    codes = np.concatenate([np.arange(4), np.random.default_rng(0).integers(1, highest, 60), [highest - 1]])
    low, high = (np.uint16(each).view(dtype).astype(np.float64) for each in (codes, codes + 1))
    ties = np.append((low + high) / 2, high[-1] + (high[-1] - low[-1]) / 2)
    near = np.concatenate([ties, ties * (1 + 2**-30), np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    return np.concatenate([near, -near, [1 + 2**-11 + 2**-30, 0, 1e-300, 1e300]])


def integers_around_ties(dtype):
    limits = np.iinfo(dtype)
    ties = [sign * odd << shift for sign in (1, -1) for odd in (257, 259, 511) for shift in range(56)]
    near = [tie + step for tie in ties for step in (-1, 0, 1)] + [limits.min, limits.max, 0]
    return np.array([value for value in near if limits.min <= value <= limits.max], dtype)


@pytest.mark.parametrize("target", harness.TARGETS)
def test_casts_in_kernels_and_on_constants(tmp_path, target):
    g = ExactCases()
    for dtype in (FLOAT16, BFLOAT16):
        floats = np.append(floats_around_ties(dtype), [np.inf, -np.inf, np.nan])
        for values in (floats, *map(integers_around_ties, ("i4", "u4", "i8", "u8"))):
            for x in (g.input(values), g.constant(values)):
                g.expect(g.op("Cast", x, to=code_of(dtype)), rounded(values, dtype))
    values = integers_around_ties("i4")
    bounded = g.op("Cast", g.input(values), to=code_of(np.dtype(np.int64)))
    g.expect(g.op("Cast", bounded, name="bounded", to=code_of(BFLOAT16)), rounded(values, BFLOAT16))
    kernels = g.check(tmp_path, target=target, sanitizers="undefined", optimisation="-O0").manifest["kernels"]
    assert [kernel["tier"] for kernel in kernels if "bounded" in kernel["nodes"]] == ["vector"]


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_literals_checkpoints_and_output_types(tmp_path, dtype):
    values = floats_around_ties(dtype)
    values = values[np.isfinite(rounded(values, dtype))]
    header = f'{{"w":{{"dtype":"F64","shape":[{values.size}],"data_offsets":[0,{values.nbytes}]}}}}'.encode()
    (tmp_path / "w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())
    sources = {
        "literal": {"value": values.tolist(), "dtype": dtype.name},
        "loaded": describing.weight("w", values.size, dtype=dtype.name),
        "given": "x",
    }
    nodes = [{"name": name, "op": "Identity", "inputs": [source]} for name, source in sources.items()]
    inputs = [{"name": "x", "shape": [values.size], "dtype": "float64"}]
    path = describing.write(tmp_path, graph=describing.graph(*nodes, inputs=inputs, outputs=list(sources)))
    flags = ["--weights_file", tmp_path / "w.safetensors", "--output_type"]
    flags.append("FP16" if dtype == FLOAT16 else "BF16")
    outputs = harness.run(path, [values], tmp_path, flags=flags, optimisation="-O0").outputs
    for name, actual in zip(sources, outputs, strict=True):
        harness.assert_same_bits(actual, rounded(values, dtype), name)
