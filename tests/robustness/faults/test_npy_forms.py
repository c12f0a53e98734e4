"""The generator's reader of .npy files, through --const_input and verify, against NumPy.

tests/system/binary/test_tensor_files.py has the same for the binary's own reader.
"""

import io
import pickle

import numpy as np
import pytest

from command_support import assert_failed, compute, refusal, save
from npy_files import DTYPES, big_endian, npy, npz, random_array
from tools.verify import verifying

pytestmark = pytest.mark.xdist_group("npy forms")

X = verifying.X
SHAPES = [(), (5,), (2, 3, 1, 4)]
FORMS = [
    npy,
    lambda array: npy(array, (2, 0)),
    lambda array: npy(array, (3, 0)),
    lambda array: npy(array.copy("F")),
    lambda array: npy(big_endian(array)),
    lambda array: npy(big_endian(array).copy("F"), (3, 0)),
    # As other libraries write the header.
    lambda array: rewritten(array.copy("F"), lambda text: text.replace(b"'", b'"').replace(b": ", b" :")),
    lambda array: rewritten(array, lambda text: text.replace(b"'<", b" '").replace(b"2, 3", b"2L,3")),
]


def rewritten(array, change):
    header, data = npy(array).split(b"\n", 1)
    return header[:10] + change(header[10:]) + b"\n" + data


@pytest.fixture(scope="module")
def arrays():
    random = np.random.default_rng(0)
    kinds = [(dtype, shape) for dtype in DTYPES if dtype.name != "bfloat16" for shape in SHAPES]
    found = [random_array(random, dtype, shape) for dtype, shape in kinds]
    return [np.where(np.isfinite(array), array, array.dtype.type(1)) for array in found]


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_const_input_takes_every_dtype_in_every_form(arrays, tmp_path):
    files = {
        f"t{n}_{form}": encode(array) for n, array in enumerate(arrays) for form, encode in enumerate(FORMS)
    }
    loaded = {name: np.load(io.BytesIO(data)) for name, data in files.items()}
    expected = {name: array.astype(array.dtype.newbyteorder("=")) for name, array in loaded.items()}
    verifying.write(tmp_path, {f"{name}.NPY": data for name, data in files.items()})
    flags = [f"--const_input={name}={tmp_path}/{name}.NPY" for name in files]
    outputs = compute(save(verifying.echo(expected), tmp_path), [], verifying.QUICK, *flags)
    for output, (name, array) in zip(outputs, expected.items(), strict=True):
        np.testing.assert_array_equal(output, array, name, strict=True)


def test_verify_takes_every_form_on_either_side(arrays, tmp_path):
    built = verifying.build(verifying.echo({f"t{n}": array for n, array in enumerate(arrays)}), tmp_path)
    samples = [[(encode(array), npy(array)) for array in arrays] for encode in FORMS]
    samples += [[pair[::-1] for pair in sample] for sample in samples]
    assert built.verdict(verifying.write_pairs(tmp_path / "data", *samples), "--gate=identical")["passed"]


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return verifying.build(verifying.echo({"x": X}), tmp_path_factory.mktemp("single"))


REFUSALS = [
    (npy(X.astype("f8")), "holds float64"),
    (npy(X.astype(">i4")), "holds int32"),
    (npy(X.astype("c8")), "not real numbers"),
    (npy(X.astype(object)), "pickled Python objects"),
    (npy(np.zeros(2, [("a", "f4")])), "a structured array"),
    (npy(X)[:-1], "it has 31 bytes of data, but float32 [2, 4] needs 32"),
    (npy(X) + npy(X), "it has 192 bytes of data"),
    (npy(X)[:40], "truncated inside the .npy header"),
    (b"", "not a whole .npy file"),
    (npy(X).replace(b"False", b"true "), "the .npy header is damaged"),
    (npy(X, (2, 0)).replace(b"NUMPY\2", b"NUMPY\4"), "version is not 1.0, 2.0 or 3.0"),
    (npz(X), "zip archive (.npz"),
    (pickle.dumps(X), "Python pickle"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_file_is_refused_with_its_cause(single, tmp_path, content, cause):
    data = verifying.write(tmp_path, {"bad.npy": content})
    assert_failed(single.run(data), 2, "bad.npy: ", cause)
    assert cause in refusal(single.model, f"--const_input=x={data}/bad.npy")
