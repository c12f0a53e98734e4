"""`run`, `get_inputs` and `get_outputs` take and give what ONNX Runtime's do."""

import subprocess
import sys
import tracemalloc

import cv2
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

import ingot
from command_support import make_model, node, value
from compiler.ops.ml.classical import Classical
from graphs import Graph
from ranged import Ranged
from system.images import image_support
from system.python.sessions import QUICK, assert_same, counter, layers, session_of


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


@pytest.fixture(scope="module")
def ranged():
    g = Ranged(batch=(1, 4), length=(0, 40))
    x, mask = g.tensor("batch", "length", 8), g.tensor("batch", "length", 1, dtype=bool)
    g.case("Where", mask, x, g.tensor(), name="kept")
    g.case("Add", g.tensor(2, dtype=np.int32), g.constant(np.int32(1)), name="next")
    g.case("NonZero", mask, name="places")
    g.case("Size", x, name="count")
    return (
        g,
        ingot.compile(g.model(), dim={"batch": "1..4", "length": "0..40"}, **QUICK),
        session_of(g.model()),
    )


def test_ranges_extents_scalars_and_empty_tensors(ranged):
    g, model, session = ranged
    for sizes in g.some_sizes():
        g.resize(sizes)
        assert_same(model.run(None, g.inputs), session.run(None, g.inputs))


def test_the_descriptions_have_the_ranges_names(ranged):
    _, model, session = ranged
    assert described(model.get_inputs()) == described(session.get_inputs())
    assert described(model.get_outputs()) == described(session.get_outputs())


@pytest.mark.parametrize("names", [[], ["next"], ("count", "kept", "count")])
def test_outputs_by_name(ranged, names):
    g, model, session = ranged
    arguments = {"output_names": names, "input_feed": g.inputs, "run_options": onnxruntime.RunOptions()}
    assert_same(model.run(**arguments), session.run(**arguments))


def misaligned(array):
    room = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "lists": np.ndarray.tolist,
    "Fortran's order": lambda array: array.copy("F"),
    "gaps": lambda array: np.stack([array, array], -1)[..., 0],
    "read-only": read_only,
    "misaligned": misaligned,
    "NumPy's scalars": lambda array: array[()],
    "buffers": memoryview,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_of_an_input(ranged, form):
    g, model, session = ranged
    g.resize({"batch": 3, "length": 5})
    feed = {name: FORMS[form](array) for name, array in g.inputs.items()}
    assert_same(model.run(None, feed), session.run(None, g.inputs))


def test_results_are_the_caller_s_own(ranged):
    g, model, session = ranged
    g.resize({"batch": 2, "length": 9})
    first, expected = model.run(None, g.inputs), session.run(None, g.inputs)
    g.resize({"batch": 2, "length": 9})
    model.run(None, g.inputs)
    assert_same(first, expected)
    assert all(array.flags.owndata and array.flags.writeable for array in first)


def test_a_contiguous_input_is_not_copied():
    g = Graph()
    x = np.ones(1 << 18, np.float32)
    g.output(g.op("ReduceSum", g.input(x)))
    model = ingot.compile(g.model(), **QUICK)
    for array, is_copied in ((x, False), (read_only(x), False), (x[::-1], True)):
        tracemalloc.start()
        assert model.run(None, {"x0": array})[0] == x.size
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (peak > x.nbytes // 2) == is_copied


def test_gears():
    g = layers()
    model = ingot.compile(g.model(), input_shape={"x0": (-1, 64)}, dynamic_dims="2;5", **QUICK)
    assert described(model.get_inputs()) == [("x0", "tensor(float)", [None, 64])]
    for rows in (2, 5):
        g.resize({"rows": rows})
        assert_same(model.run(None, g.inputs), g.reference())
    with pytest.raises(ingot.InputError, match=r"'x0' has the shape \[3, 64\].* \[2, 64\] or \[5, 64\]"):
        model.run(None, {"x0": np.zeros((3, 64), np.float32)})


def test_each_model_is_a_stream_of_its_own():
    first, second = (ingot.compile(counter(), state={"total": "state"}, **QUICK) for _ in range(2))
    feed = {"x": np.ones(4, np.float32)}
    assert [each.run(None, feed)[0][0] for each in (first, first, second, first)] == [1, 2, 1, 3]
    first.reset()
    assert [each.run(None, feed)[0][0] for each in (first, second)] == [1, 2]
    with pytest.raises(ingot.Error, match="no random numbers"):
        first.seed(1)


def test_random_numbers_follow_the_seed_in_a_model_without_inputs():
    model = ingot.compile(make_model([node("RandomUniform", "", "y", shape=[4])], []), **QUICK)

    def draws():
        return [model.run(None, {})[0].tolist() for _ in range(2)]

    first = draws()
    assert first[0] != first[1]
    model.reset()
    assert draws() == first
    model.seed(2**63)
    assert draws() != first
    model.seed(0)
    assert draws() == first


def test_labels_are_strings_and_zip_map_gives_dictionaries():
    g, names = Classical(), ['a "b"', "naïve", "c\n"]
    weights = {"coefficients": g.floats(12), "intercepts": g.floats(3), "classlabels_strings": names}
    label, scores = g.ml("LinearClassifier", g.tensor("rows", 4), results=2, **weights)
    g.output(label)
    g.ml_case("ZipMap", scores, classlabels_strings=names)
    g.ml_case("ZipMap", scores, classlabels_int64s=[7, -1, 2**60 + 1])
    model, session = ingot.compile(g.model(), dim={"rows": "1..40"}, **QUICK), session_of(g.model())
    assert_same(model.run(None, g.inputs), session.run(None, g.inputs))
    assert described(model.get_outputs()) == described(session.get_outputs())
    assert model.labels[:3] == names


def test_an_image_model_takes_frames(tmp_path):
    network = image_support.convolution((1, 3, 8, 8), 2)
    path = image_support.describe(tmp_path, network, image_support.NORMALISED)
    model = ingot.compile(path, **QUICK)
    pixels = image_support.frame(8, 8)
    expected = image_support.reference(network, image_support.normalised(pixels).transpose(0, 3, 1, 2))
    (name,) = (argument.name for argument in model.get_inputs())
    for frame in (pixels, pixels.repeat(2, 0).repeat(2, 1)):
        assert_same(model.run(None, {name: frame}), [expected])
    with pytest.raises(ingot.InputError, match=f"'{name}' has the shape"):
        model.run(None, {name: pixels[:0]})


def test_an_output_may_have_the_frame_s_size(tmp_path):
    section = {"class_map": {"frame_size": True}}
    model = ingot.compile(
        image_support.describe(tmp_path, image_support.identity(1, 3, 8, 8), section), **QUICK
    )
    small, large = model.run(None, {"pixels": image_support.frame(21, 10)})
    np.testing.assert_array_equal(
        large, cv2.resize(small, (21, 10), interpolation=cv2.INTER_NEAREST), strict=True
    )


NARROW = [
    "FLOAT16",
    "BFLOAT16",
    "FLOAT8E4M3FN",
    "FLOAT8E5M2FNUZ",
    "FLOAT8E8M0",
    "FLOAT4E2M1",
    "INT4",
    "UINT2",
]
WITHOUT_ML_DTYPES = """
import sys
sys.modules["ml_dtypes"] = None
import ingot, numpy
model = ingot.load(sys.argv[1])
feed = {each.name: numpy.ones(2, "V2" if each.name == "BFLOAT16" else "V1") for each in model.get_inputs()}
print(model.run(["BFLOAT16 out"], feed | {"FLOAT16": [1, 2]})[0].dtype)
"""


def test_narrow_types():
    codes = {name: TensorProto.DataType.Value(name) for name in NARROW}
    nodes = [onnx.helper.make_node("Transpose", [name], [f"{name} out"]) for name in NARROW]
    ports = ([value(name + end, [2], code) for name, code in codes.items()] for end in ("", " out"))
    proto = make_model(nodes, *ports)
    proto.opset_import[0].version = 25
    model = ingot.compile(proto, **QUICK)
    feed = {
        name: np.array([1, 2], onnx.helper.tensor_dtype_to_np_dtype(code)) for name, code in codes.items()
    }
    for actual, expected in zip(model.run(None, feed), feed.values(), strict=True):
        assert (actual.dtype, actual.tolist()) == (expected.dtype, [1, 2])
    assert [each.type for each in model.get_inputs()] == [f"tensor({name.lower()})" for name in NARROW]
    for wrong in (np.uint16, np.float16, ml_dtypes.float8_e5m2):
        with pytest.raises(ingot.InputError, match="'BFLOAT16' must be an array of bfloat16"):
            model.run(None, feed | {"BFLOAT16": np.ones(2, wrong)})
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_ML_DTYPES, model.folder]) == b"|V2\n"


def test_126_inputs_of_every_plain_type():
    g = Graph()
    dtypes = ["f2", "f4", "f8", "?", *(kind + size for kind in "iu" for size in "1248")]
    for place in range(126):
        array = np.arange(place, place + 6).reshape(2, 3).astype(dtypes[place % len(dtypes)])
        g.output(g.op("Identity", g.input(array, f"past.{place}/é")))
    model, session = ingot.compile(g.model(), **QUICK), session_of(g.model())
    assert_same(model.run(None, g.inputs), session.run(None, g.inputs))
    assert described(model.get_inputs()) == described(session.get_inputs())
