"""The types of runtime/descriptors.h."""

import struct
from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_void_p, sizeof

MOST_AXES = 16
FIXED, GIVEN, DERIVED, MEASURED = range(4)


class Tensor(Structure):
    _fields_ = (("data", c_void_p), ("rank", c_size_t), ("shape", c_size_t * MOST_AXES), ("bytes", c_size_t))


class Axis(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("least", c_size_t),
        ("most", c_size_t),
        ("kind", c_int),
        ("place", c_size_t),
    )


class TensorInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("element_bytes", c_size_t),
        ("most_bytes", c_size_t),
        ("rank", c_size_t),
        ("axes", POINTER(Axis)),
    )


class Signature(Structure):
    _fields_ = (
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("size_count", c_size_t),
        ("inputs", POINTER(TensorInfo)),
        ("outputs", POINTER(TensorInfo)),
        ("sizes", POINTER(Axis)),
    )


TENSOR_BYTES = sizeof(Tensor)
# By rank: writes a Tensor's data, rank and shape, several times as fast as its fields do.
WRITERS = [struct.Struct(f"PN{rank}N").pack_into for rank in range(MOST_AXES + 1)]


def text(raw: bytes) -> str:
    """Spells a name as the manifest does."""
    return raw.decode(errors="backslashreplace")
