"""The onnx package's backend tests. Each passes, or fails just as expected_failures.txt says.

Choose some with -k, as in `pytest tests/compiler/ops/conformance -k "test_resize or pytorch"`.
"""

import json
import re

import numpy as np
import onnx
import pytest

import command_support
import harness
from compiler.ops.conformance import backend
from graphs import BFLOAT16

NAMES = backend.names()
FAILURES = backend.expected_failures()


def tolerances(name, dtype):
    """As ONNX's own runner takes them."""
    file = backend.folder(name) / "data.json"
    given = json.loads(file.read_text()) if file.exists() else {}
    nodes = onnx.load(backend.folder(name) / "model.onnx").graph.node if dtype == BFLOAT16 else []
    # The runner allows bfloat16 two last places. Only a softmax needs them, since NumPy rounds its steps.
    least = 2**-6 if any(node.op_type in ("Attention", "Softmax") for node in nodes) else 0
    return {"rtol": max(given.get("rtol", 1e-3), least), "atol": given.get("atol", 1e-7)}


def differences(name, data_set, folder):
    """Only values may differ: a wrong shape or type fails even a test that is listed."""
    flags, files = backend.feeds(name, data_set)
    inputs = [backend.read_tensor(file) for file in files]
    target = harness.TARGETS[NAMES.index(name) % len(harness.TARGETS)]  # They take turns.
    outputs = harness.run(
        backend.folder(name) / "model.onnx", inputs, folder, target=target, flags=flags
    ).outputs
    assert len(outputs) == len(list(data_set.glob("output_*.pb")))
    for index, actual in enumerate(outputs):
        expected = backend.read_tensor(data_set / f"output_{index}.pb")
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"output {index}"
        try:
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
            else:
                np.testing.assert_allclose(
                    np.float64(actual), np.float64(expected), **tolerances(name, expected.dtype)
                )
        except AssertionError as error:
            yield f"{data_set.name}, output {index}: {error}"


def check_refusal(name, pattern, folder):
    model = backend.folder(name) / "model.onnx"
    flags, _ = backend.feeds(name, backend.data_sets(name)[0])
    result = command_support.ingot("build", model, "-o", folder, "--no_compile", *flags)
    assert result.returncode != 0, "it is accepted now: take it out of expected_failures.txt"
    command_support.assert_failed(result, 2)
    assert re.search(pattern, result.stderr.replace(str(model), "")), result.stderr


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.long(but_one_in=11)
def test_backend(name, tmp_path, record_property):
    failure = FAILURES.get(name)
    if failure and failure.kind == "refused":
        check_refusal(name, failure.text, tmp_path)
    else:
        found = [
            text for data_set in backend.data_sets(name) for text in differences(name, data_set, tmp_path)
        ]
        if failure:
            assert found, "it passes now: take it out of expected_failures.txt"
        else:
            assert not found, "\n".join(found)
    record_property("backend", (name.partition("/")[0], failure.kind if failure else "passed"))


def test_every_listed_failure_is_a_test():
    assert set(FAILURES) <= set(NAMES)
