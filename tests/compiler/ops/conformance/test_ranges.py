"""The backend tests with ranges on their inputs' axes: each axis alone, and all that work at once.

An axis is either refused for one of the reasons below, or gives the expected outputs. At other sizes it does
what ONNX Runtime does, unless a build for that shape alone departs from ONNX Runtime in the same way.
"""

import os
import re

import numpy as np
import pytest

import command_support
import harness
from compiler.ops.conformance import backend
from compiler.ops.conformance.ranges import SPARE, Case, Run
from compiler.ops.conformance.test_backend import tolerances

FAILURES = backend.expected_failures()
NAMES = [name for name in backend.names() if name not in FAILURES]
EVERY = int(os.environ.get("TEST_RANGES_EVERY", "6"))

# The start of each message, and the operators that may give it.
REFUSALS = {
    "the size of its weight must be fixed": "Conv ConvInteger ConvTranspose DeformConv QLinearConv",
    "its input's last axis must be fixed": "DFT STFT",
    "the order of its matrices must be fixed": "Det",
    "its hidden size must be fixed": "GRU LSTM RNN",
    "the last axis of its indices must be fixed": "GatherND ScatterND",
    "the number of channels must be fixed": "GroupNormalization",
    "the (size of a head|width of its input) must be fixed": "RotaryEmbedding",
    "without a scale, the size of a head must be fixed": "Attention",
    "the (number of heads|width of its [QKV]) must be fixed": "Attention",
    "the length of its split must be fixed": "SplitToSequence",
    "carried value . is [^;]* before a turn": "Loop Scan",
}


def refusal(case, variants, folder):
    """Empty if they build."""
    model = command_support.save(case.joined(variants), folder)
    result = command_support.ingot(
        "build", model, "-o", folder / "out", "--no_compile", *case.flags(variants)
    )
    if result.returncode:
        command_support.assert_failed(result, 2)
    return result.stderr if result.returncode else ""


def accepted(case, variants, folder):
    error = variants and refusal(case, variants, folder)
    if not error:
        return variants
    if len(variants) > 1:
        return [each for variant in variants for each in accepted(case, [variant], folder)]
    listed = (rf"\({op}\): {start}" for start, operators in REFUSALS.items() for op in operators.split())
    assert any(re.search(pattern, error) for pattern in listed), f"{variants[0]}: {error}"
    return []


def difference(name, actual, expected, is_noisy):
    """Empty if there is none. With `is_noisy`, ONNX Runtime's own rounding counts too."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} is not {expected.dtype} {expected.shape}"
    allowed = tolerances(name, expected.dtype)
    allowed["atol"] += is_noisy * (4e-3 if expected.dtype.itemsize == 2 else 1e-5)
    is_close = (
        np.array_equal(actual, expected)
        if expected.dtype.kind in "biu"
        else np.allclose(np.float64(actual), np.float64(expected), equal_nan=True, **allowed)
    )
    return "" if is_close else f"{actual} is not {expected}"


def check(name, program, variants, runs, is_noisy):
    outputs = iter(program.run([array for run in runs for array in run.inputs]))
    for variant, run in zip(variants, runs, strict=True):
        for expected in run.outputs:
            shapes = [array.shape for array in run.inputs]
            assert not difference(name, next(outputs), expected, is_noisy), f"{variant.label} on {shapes}"


def fixed_run(case, variant, run, folder):
    """What a build for that run's shapes gives, if anything."""
    model = command_support.save(case.joined([variant]), folder)
    if command_support.ingot("inspect", model, *case.fixing(variant, run)).returncode:
        return None
    program = harness.build(model, folder, flags=case.fixing(variant, run), optimisation="-O0")
    try:
        return Run(run.inputs, program.run(run.inputs))
    except harness.CommandError:
        return None


@pytest.mark.parametrize("name", NAMES[::EVERY])
@pytest.mark.long(but_one_in=83)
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
    own = Run(case.inputs, case.expected)
    check(name, program, variants, [own] * len(variants), is_noisy=False)
    for change in (SPARE, -1, -1000):
        runs = [case.resized(variant, change) or own for variant in variants]
        try:
            check(name, program, variants, runs, is_noisy=True)
        except AssertionError:
            # ONNX Runtime takes some shapes that ONNX forbids, and fails some of the backend tests.
            runs = [
                own if run is own else fixed_run(case, variant, run, tmp_path) or own
                for variant, run in zip(variants, runs, strict=True)
            ]
            check(name, program, variants, runs, is_noisy=True)
