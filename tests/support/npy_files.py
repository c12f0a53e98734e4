"""Arrays of every dtype, and the bytes of the files that NumPy writes for them."""

import io

import ml_dtypes
import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [np.dtype(name) for name in ("bool", *INTEGERS, "float16", "float32", "float64", ml_dtypes.bfloat16)]


def npy(array: np.ndarray, version: tuple[int, int] | None = None) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npz(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, array)
    return stream.getvalue()


def big_endian(array: np.ndarray) -> np.ndarray:
    plain = array.view(np.uint16) if array.dtype == ml_dtypes.bfloat16 else array
    return plain.astype(plain.dtype.newbyteorder(">"))


def random_array(random: np.random.Generator, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape)) * dtype.itemsize
    return random.integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8).view(dtype).reshape(shape)
