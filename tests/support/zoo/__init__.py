"""The networks that tests and benchmarks run.

Each is a case: a folder with model.onnx and test_data_set_0/, as in ONNX's backend tests.
"""

from zoo.cache import NAMES, THIRD_PARTY, ExporterUnavailable, HubUnavailable, Unavailable, fetch, fetch_from
from zoo.case import input_shape_flags, load_outputs, read_inputs, read_outputs, relative_error, save_inputs

__all__ = [
    "NAMES",
    "THIRD_PARTY",
    "ExporterUnavailable",
    "HubUnavailable",
    "Unavailable",
    "fetch",
    "fetch_from",
    "input_shape_flags",
    "load_outputs",
    "read_inputs",
    "read_outputs",
    "relative_error",
    "save_inputs",
]
