"""The binary's .npy and .bin files, against NumPy."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from npy_files import DTYPES, big_endian, npy, npz, random_array

pytestmark = pytest.mark.xdist_group("runtime")

SHAPES = [(), (1,), (7,), (0,), (2, 0, 3), (2, 3, 1, 5), (40, 1000)]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEMPLATES = Path(__file__).parents[3] / "templates"
NARROW_FLOATS = f"""
    #define LANES 1
    #include "{TEMPLATES}/math/scalar.h"
    #include "{TEMPLATES}/targets/generic.h"
    #include "{TEMPLATES}/dtypes/float16.h"
    #include "{TEMPLATES}/dtypes/bfloat16.h"
    static float widen_float16(uint64_t bits) {{ return float16_widen((uint16_t)bits); }}
    static float widen_bfloat16(uint64_t bits) {{ return bfloat16_widen((uint16_t)bits); }}
    static const Dtype narrow_floats[] = {{{{"float16", 'f', 2, 10, "numpy.float16", widen_float16}},
        {{"bfloat16", 'V', 2, 7, "ml_dtypes.bfloat16", widen_bfloat16}}, {{0}}}};"""


def copying_model(arrays):
    """The C text of a model whose outputs are its inputs."""
    axes = ["".join(f"{{NULL, {size}, {size}, INGOT_FIXED, 0}}, " for size in a.shape) for a in arrays]
    tensors = "".join(
        f'{{"t{n}", "{a.dtype.name}", {a.itemsize}, {a.nbytes}, {a.ndim},'
        f" (const IngotAxis[]){{{axes[n]}{{0}}}}}},"
        for n, a in enumerate(arrays)
    )
    count = len(arrays)
    return f"""#include "model.h"
        #include <string.h>
        {NARROW_FLOATS}
        static const IngotTensorInfo tensors[] = {{{tensors} {{0}}}};
        static const IngotSignature signature = {{{count}, {count}, 0, tensors, tensors, NULL}};
        static bool yes(void) {{ return true; }}
        static int shapes_for(const size_t *sizes, IngotTensor *in, IngotTensor *out) {{
            (void)sizes;
            for (size_t n = 0; tensors[n].name; n++) {{
                in[n] = (IngotTensor){{.rank = tensors[n].rank, .bytes = tensors[n].most_bytes}};
                for (size_t axis = 0; axis < in[n].rank; axis++)
                    in[n].shape[axis] = tensors[n].axes[axis].most;
                out[n] = in[n];
            }}
            return 0;
        }}
        static const char *run(const IngotTensor *in, IngotTensor *out, const ModelHooks *hooks) {{
            (void)hooks;
            for (size_t n = 0; tensors[n].name; n++) memcpy(out[n].data, in[n].data, in[n].bytes);
            return NULL;
        }}
        const Model linked_model = {{.name = "copy", .input_count = {count}, .output_count = {count},
            .signature_count = 1, .signatures = &signature, .largest = &signature, .max_threads = 1,
            .first_kernels = (const size_t[]){{0, 0}}, .cpu_is_enough = yes, .narrow_floats = narrow_floats,
            .shapes_for = shapes_for, .run = run}};\n"""


@pytest.fixture(scope="module")
def arrays():
    random = np.random.default_rng(0)
    return [random_array(random, dtype, shape) for dtype in DTYPES for shape in SHAPES]


@pytest.fixture(scope="module")
def copy_all(link, arrays):
    return link(copying_model(arrays))


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        pytest.param(".npy", npy, id="version 1"),
        pytest.param(".npy", lambda array: npy(array, (2, 0)), id="version 2"),
        pytest.param(".npy", lambda array: npy(array, (3, 0)), id="version 3"),
        pytest.param(".npy", lambda array: npy(array.copy("F")), id="Fortran order"),
        pytest.param(".npy", lambda array: npy(big_endian(array)), id="big-endian"),
        pytest.param(".npy", lambda array: npy(big_endian(array).copy("F")), id="both"),
        pytest.param(".npy", lambda array: npy(array).replace(b"'<V2'", b"'|V2'"), id="plain void"),
        pytest.param(".bin", npy, id="misnamed"),
        pytest.param(".BIN", np.ndarray.tobytes, id="raw"),
    ],
)
def test_every_dtype_and_shape_round_trips(copy_all, arrays, suffix, encode):
    paths = [Path(f"{n}{suffix}") for n in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        path.write_bytes(encode(array))
    copy_all("-i", *paths, "-o", "out")
    for n, array in enumerate(arrays):
        output = np.load(f"out/output_{n}.npy", mmap_mode="r" if array.size else None)
        assert output.dtype == ("V2" if array.dtype == ml_dtypes.bfloat16 else array.dtype)
        assert output.shape == array.shape
        assert output.tobytes() == array.tobytes()


def test_summary_decodes_every_dtype(copy_all, arrays):
    for n, array in enumerate(arrays):
        np.save(f"{n}.npy", array)
    blocks = copy_all("-i", *(f"{n}.npy" for n in range(len(arrays)))).stdout.split("output ")[1:]
    for block, array in zip(blocks, arrays, strict=True):
        show = (
            (lambda value: f"{float(value):.6g}") if "float" in array.dtype.name else (lambda v: str(int(v)))
        )
        first = " ".join(show(value) for value in array.ravel()[:10]) or "none"
        assert block.replace("-nan", "nan").splitlines()[1].endswith(f": {first}")
        if array.size > 1:
            numbers = [value for value in array.ravel().tolist() if not np.isnan(value)]
            assert f"min {show(min(numbers))}, max {show(max(numbers))}," in block


@pytest.mark.parametrize("name", ["mask.npy", "mask.bin"])
def test_bool_bytes_become_0_or_1(link, name):
    mask = np.array([0, 1, 2, 255], np.uint8).view(bool)
    np.save("mask.npy", mask)
    mask.tofile("mask.bin")
    link(copying_model([mask]))("-i", name, "-o", "out")
    assert np.load("out/output_0.npy").tobytes() == bytes([0, 1, 1, 1])


def test_a_model_without_inputs_needs_no_options(link):
    model = link(copying_model([]))
    assert model().stderr == model("--bench", "0.001").stderr == ""
    assert "the model takes 0" in model("-i", "x.npy", status=2).stderr


REFUSALS = [
    (
        "x.npy",
        npy(X.astype("f8")),
        "float64 (2, 3), but input 'x' is float32 (2, 3); convert it with .astype(",
    ),
    ("x.npy", npy(X.astype("i4")), "holds int32 (2, 3)"),
    ("x.npy", npy(X.astype("c8")), "holds <c8 (2, 3)"),
    ("x.npy", npy(X.reshape(3, 2)), "holds float32 (3, 2), but input 'x' is float32 (2, 3); reshape it"),
    ("x.npy", npy(X[None]), "holds float32 (1, 2, 3)"),
    ("x.npy", npy(X[0]), "(3,), but input 'x' is float32 (2, 3); resize it, or rebuild"),
    ("x.npy", npy(X)[:-1], "truncated: it has 23 bytes of data, but its header promises 24"),
    ("x.npy", npy(X)[:40], "truncated inside the .npy header"),
    ("x.npy", npy(X) + b"\n", "too long: it has 25 bytes"),
    ("x.npy", npy(X) + bytes(100000), "too long: it has 100024 bytes"),
    ("x.npy", b"\x93NUMPY\4\0" + npy(X)[8:], "version is not 1.0, 2.0 or 3.0"),
    ("x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff" + bytes(100000), "header is damaged"),
    ("x.npy", npy(X.astype(object)), "pickled Python objects"),
    ("x.npy", npy(np.zeros(2, [("a", "f4")])), "structured array"),
    ("x.npy", pickle.dumps(X), "is a Python pickle"),
    ("x.bin", pickle.dumps(X), "is a Python pickle"),
    ("x.npz", npz(X), "is a zip archive (.npz"),
    ("x.npy", b"", "is empty"),
    ("x.npy", X.tobytes(), "is not a .npy file"),
    ("x.bin", X.astype("f8").tobytes(), "has 48 bytes, but input 'x' is float32 (2, 3), 24 bytes"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_bad_files_are_named_with_their_fault(small, name, content, message):
    Path(name).write_bytes(content)
    np.save("index.npy", np.int64(0))
    error = small("-i", name, "index.npy", "-o", "out", status=2).stderr
    assert error.startswith(f"small: {name}: ")
    assert message in error
    assert not Path("out").exists()
