"""States that have lengths, against ONNX Runtime with the states passed by hand."""

import numpy as np
import onnx
import pytest

import ingot
from compiler.plan.state import caches
from compiler.plan.state.caches import LAYERS, PAIR, WORDS, Oracle, decoder
from system.python.conftest import _own_cache  # noqa: F401
from system.python.sessions import QUICK

MOST_PAST, MOST_NEW = 12, 4
SIZES = {"seq": f"1..{MOST_NEW}", "past": f"0..{MOST_PAST}"}
TOKENS = np.random.default_rng(1).integers(0, WORDS, (3, MOST_PAST + MOST_NEW))


def compiled(model, batch=1, **settings):
    return ingot.compile(model, dim=SIZES | {"batch": batch}, state=PAIR, threads=1, **QUICK | settings)


def feed(built, start, count, batch=1):
    inputs = {"ids": TOKENS[:batch, start : start + count].copy()}
    if len(built.get_inputs()) > 1:
        inputs["mask"] = np.ones((batch, start + count), np.int64)
    return inputs


def follow(built, oracle, counts, batch=1, start=0, tolerance=2e-5):
    for count in counts:
        inputs = feed(built, start, count, batch)
        np.testing.assert_allclose(built.run(None, inputs)[0], oracle.run(inputs), tolerance, tolerance)
        for name, state in built.get_state().items():
            np.testing.assert_allclose(state.astype(np.float32), oracle.states[name], tolerance, tolerance)
        start += count


def assert_same_states(actual, expected):
    assert list(actual) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], strict=True)


@pytest.mark.parametrize("name", LAYERS)
def test_each_form_of_cache(name):
    layer, in_place = LAYERS[name]
    model = decoder(layer)
    built = compiled(model, "1..3")
    assert [state.get("in_place", False) for state in built.manifest["states"]] == in_place
    for batch in (2, 1):
        built.reset()
        # ONNX Runtime's GroupQueryAttention takes a later chunk only for one sample.
        follow(built, Oracle(model, batch), [3, 1, 1, 1 if batch > 1 else 4, 1], batch)

    before = built.get_state()
    with pytest.raises(ingot.RunError, match="index"):
        built.run(None, feed(built, 10, 2) | {"ids": np.array([[1, WORDS]])})
    with pytest.raises(ingot.RunError, match="one size two values"):
        built.run(None, feed(built, 10, 1, batch=2))
    assert_same_states(built.get_state(), before)

    built.cut_state(3)
    oracle = Oracle(model)
    for state, entry in zip(before.values(), built.manifest["states"], strict=True):
        oracle.states[entry["input"]] = state.take(range(3), entry["formulas"].index("past"))
    assert_same_states(built.get_state(), oracle.states)
    follow(built, oracle, [2, 1], start=3)
    built.set_state(before)
    oracle.states = before
    follow(built, oracle, [1], start=10)


@pytest.mark.parametrize(("name", "batch"), [("concat", "1..3"), ("grouped", 1)])
def test_the_last_row_has_the_bits_of_the_whole(name, batch):
    model, count = decoder(LAYERS[name][0]), 1 if batch == 1 else 2
    whole, last = compiled(model, batch), compiled(model, batch, last_row="logits")
    for start, rows in ((0, 4), (4, 1)):
        inputs = feed(whole, start, rows, count)
        np.testing.assert_array_equal(last.run(None, inputs)[0], whole.run(None, inputs)[0][:, -1:], strict=True)
    assert_same_states(last.get_state(), whole.get_state())
    macs = [[kernel["macs"] for kernel in built.manifest["kernels"] if kernel["macs"]] for built in (whole, last)]
    assert macs[0][-1] == MOST_NEW * macs[1][-1]


@pytest.mark.parametrize(
    ("layer", "is_in_place"), [(caches.scattered, True), (caches.scattered_and_then_gathered, False)]
)
def test_a_scatter_is_in_place_unless_a_run_can_fail_after_it(layer, is_in_place):
    model = decoder(layer, 24)
    built = ingot.compile(model, dim={"seq": "1..4", "batch": "1..2"}, state=PAIR, threads=1, **QUICK)
    assert [state.get("in_place", False) for state in built.manifest["states"]] == [is_in_place] * 2
    oracle, rest = Oracle(model, 2), {} if is_in_place else {"late": np.array([0])}
    for starts, count in (([0, 2], 4), ([4, 1], 1), ([6, 0], 3)):
        inputs = {"ids": TOKENS[:2, :count].copy(), "start": np.array(starts)} | rest
        np.testing.assert_allclose(built.run(None, inputs)[0], oracle.run(inputs), 2e-5, 2e-5)
    before = built.get_state()
    faults = [{"ids": np.full((2, 3), WORDS)}, {"start": np.array([0, 7])}, {"start": np.array([-1, 0])}]
    for fault in faults + [{"late": np.array([3])}] * len(rest):
        with pytest.raises(ingot.RunError, match="index"):
            built.run(None, inputs | {"start": np.array([2, 3])} | fault)
        assert_same_states(built.get_state(), before)
    built.reset()
    assert not any(state.any() for state in built.get_state().values())
