"""The backend tests with ranges on their inputs' axes: each axis alone, and all that work at once.

An axis is either refused for one of the reasons below, or gives the expected outputs, and ONNX Runtime's at
other sizes.
"""

import re

import numpy as np
import pytest

import command_support
import harness
from compiler.ops.conformance import backend
from compiler.ops.conformance.ranges import SPARE, Case
from compiler.ops.conformance.test_backend import tolerances

FAILURES = backend.expected_failures()
NAMES = [name for name in backend.names() if name not in FAILURES]

# What must be fixed at build time, and for which operators.
FIXED = {
    "the size of its weight": "Conv ConvInteger ConvTranspose DeformConv QLinearConv",
    "its input's last axis": "DFT STFT",
    "the order of its matrices": "Det",
    "its hidden size": "GRU LSTM RNN",
    "the last axis of its indices": "GatherND ScatterND",
    "the number of channels": "GroupNormalization",
    "the size of a head": "RotaryEmbedding",
}


def refusal(case, variants, folder):
    """Empty if they build."""
    model = command_support.save(case.joined(variants), folder)
    flags = case.flags(variants)
    result = command_support.ingot("build", model, "-o", folder / "out", "--no_compile", *flags)
    if result.returncode:
        command_support.assert_failed(result, 2)
    return result.stderr if result.returncode else ""


def accepted(case, variants, folder):
    error = variants and refusal(case, variants, folder)
    if not error:
        return variants
    if len(variants) > 1:
        return [each for variant in variants for each in accepted(case, [variant], folder)]
    found = re.search(r"\((\w+)\): ([^:]*) must be fixed at build time", error)
    assert found, f"{variants[0]}: {error}"
    assert found[1] in FIXED.get(found[2], "").split(), f"{variants[0]}: {error}"
    return []


def compare(name, actual, expected, label, **least):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, label)
    else:
        allowed = {
            key: max(value, least.get(key, 0)) for key, value in tolerances(name, expected.dtype).items()
        }
        np.testing.assert_allclose(np.float64(actual), np.float64(expected), **allowed, err_msg=label)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.long(but_one_in=211)
def test_with_ranges(name, tmp_path):
    case, turn = Case(name), NAMES.index(name)
    alone = accepted(case, case.alone(), tmp_path)
    if not alone:
        pytest.skip("no axis can have a range")
    # Compiling is what costs, so the single axes take turns.
    variants = [*accepted(case, case.together(alone), tmp_path), *alone[turn % 3 :: 3][:2]] or alone
    program = harness.build(
        case.joined(variants),
        tmp_path,
        flags=case.flags(variants),
        target=harness.TARGETS[turn % len(harness.TARGETS)],
        sanitizers="address,undefined",
        optimisation="-O0",
        dirty=True,
    )
    for change in (0, SPARE, -1, -1000):
        runs = [change and case.resized(variant, change) for variant in variants]
        outputs = iter(program.run([array for run in runs for array in (run[0] if run else case.inputs)]))
        for variant, run in zip(variants, runs, strict=True):
            for expected in run[1] if run else case.expected:
                # ONNX Runtime's own rounding counts too.
                noise = {"atol": 4e-3 if expected.dtype.itemsize == 2 else 1e-5} if run else {}
                compare(name, next(outputs), expected, f"{variant.label}, changed by {change}", **noise)
