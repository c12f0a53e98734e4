"""States that have lengths, against ONNX Runtime with the states passed by hand."""

import numpy as np
import onnx
import pytest

import ingot
from command_support import make_model, node, value
from compiler.plan.state import caches
from compiler.plan.state.caches import LAYERS, PAIR, WORDS, Oracle, decoder
from system.python.conftest import _own_cache  # noqa: F401
from system.python.sessions import QUICK, counter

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
        np.testing.assert_array_equal(
            last.run(None, inputs)[0], whole.run(None, inputs)[0][:, -1:], strict=True
        )
    assert_same_states(last.get_state(), whole.get_state())
    assert len(last.manifest["kernels"]) <= len(whole.manifest["kernels"])
    macs = [
        [kernel["macs"] for kernel in built.manifest["kernels"] if kernel["macs"]] for built in (whole, last)
    ]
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


@pytest.mark.parametrize(
    ("name", "dtype"), [("stacked", "FP16"), ("window", "float16"), ("attention", "bfloat16")]
)
def test_a_narrow_state_gives_a_token_the_same_bits_in_a_prompt_and_alone(name, dtype):
    model = decoder(LAYERS[name][0])
    built = compiled(model, state_type=dtype)
    prompt, states = built.run(None, feed(built, 0, 4))[0], built.get_state()
    assert {state.itemsize for state in states.values()} == {2}
    built.reset()
    alone = [built.run(None, feed(built, start, 1))[0] for start in range(4)]
    np.testing.assert_array_equal(np.concatenate(alone, 1), prompt)
    assert_same_states(built.get_state(), states)
    built.reset()
    follow(built, Oracle(model), [3, 1, 2], tolerance=2e-2 if dtype == "bfloat16" else 3e-3)


def test_padded_samples_and_a_full_state():
    model = decoder(caches.grouped)
    built, oracle = compiled(model, 2), Oracle(model, 2)
    mask = np.array([[1, 1, 0, 0], [1, 1, 1, 1]])
    inputs = {"ids": TOKENS[:2, :4].copy(), "mask": mask}
    while built.state_length() <= MOST_PAST:
        before = built.get_state()
        with pytest.raises(ingot.RunError, match="index"):
            built.run(None, inputs | {"ids": inputs["ids"] + WORDS})
        assert_same_states(built.get_state(), before)
        np.testing.assert_allclose(built.run(None, inputs)[0][:, :2], oracle.run(inputs)[:, :2], 2e-5, 2e-5)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        inputs = {"ids": TOKENS[:2, mask.shape[1], None].copy(), "mask": mask}
    with pytest.raises(ingot.RunError, match="the state is full: past is 13, and this build takes up to 12"):
        built.run(None, inputs)
    with pytest.raises(ValueError, match="from 0 to 13"):
        built.cut_state(14)
    with pytest.raises(ingot.InputError, match=r"'past\.v' are missing"):
        built.set_state({"past.k": before["past.k"]})
    with pytest.raises(ingot.InputError, match=r"is float32 .* and the array is float64"):
        built.set_state({name: state.astype(float) for name, state in before.items()})
    with pytest.raises(ingot.InputError, match="two values"):
        built.set_state(before | {"past.k": before["past.k"][:, :, :3]})
    assert built.state_length("past") == MOST_PAST + 1


def test_a_length_that_the_data_decides_beside_a_fixed_state():
    nodes = [
        node("Concat", "kept x", "all", axis=0),
        node("Cast", "all", "is_kept", to=onnx.TensorProto.BOOL),
        node("Compress", "all is_kept", "next_kept", axis=0),
        node("Add", "sum x", "next_sum"),
        node("Neg", "all", "y"),
    ]
    inputs = [value("x"), value("kept", ["count"]), value("sum")]
    model = make_model(nodes, inputs, [value(name, None) for name in ("y", "next_kept", "next_sum")])
    built = ingot.compile(
        model, dim={"count": "1..6"}, state={"next_kept": "kept", "next_sum": "sum"}, threads=1, **QUICK
    )
    kept, total = np.zeros(1, np.float32), np.zeros(4, np.float32)
    for x in np.float32([[1, 0, 2, 0], [0, 0, 0, 3], [4, 5, 0, 0]]):
        both = np.concatenate([kept, x])
        np.testing.assert_array_equal(built.run(None, {"x": x})[0], -both)
        kept, total = both[both != 0], total + x
        assert_same_states(built.get_state(), {"kept": kept, "sum": total})
    built.reset()
    built.run(None, {"x": np.zeros(4, np.float32)})
    with pytest.raises(ingot.RunError, match="outside its range"):
        built.run(None, {"x": x})


def test_fixed_states_are_copied_too():
    built, x = ingot.compile(counter(), state="total:state", threads=1, **QUICK), np.float32([1, 2, 3, 4])
    built.set_state({"state": x})
    built.run(None, {"x": x})
    assert_same_states(built.get_state(), {"state": 2 * x})
    with pytest.raises(ingot.Error, match="no state of this model has a length"):
        built.state_length()
