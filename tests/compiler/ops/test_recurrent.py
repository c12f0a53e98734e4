"""RNN, GRU and LSTM against ONNX Runtime, over seeded sweeps of their attributes and optional inputs."""

import numpy as np
import pytest

import harness
from compiler.ops.expectations import FLOATS, Cases

# Gates, states and activations.
LAYERS = {"RNN": (1, 1, 1), "GRU": (3, 1, 2), "LSTM": (4, 2, 3)}
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1}
ACTIVATIONS |= {"ThresholdedRelu": 1, "Elu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def operands(g, op, steps, batch, size, directions, dtype=np.float32):
    gates, states, _ = LAYERS[op]
    shapes = [(steps, batch, 3), (directions, gates * size, 3), (directions, gates * size, size)]
    shapes += [(directions, 2 * gates * size), *[(directions, batch, size)] * states]
    shapes += [(directions, 3 * size)] * (states - 1)
    arrays = [g.normal(*shape, dtype=dtype, scale=0.4) for shape in shapes]
    return [*arrays[:4], g.rng.integers(0, steps + 1, batch).astype(np.int32), *arrays[4:]]


def layer(g, op, inputs, **attributes):
    return g.op_with_outputs(op, 1 + LAYERS[op][1], *inputs, **attributes)


@pytest.mark.parametrize("op", LAYERS)
def test_sweep(op, tmp_path):
    g = Cases(14)
    for index in range(6):
        direction = ("forward", "reverse", "bidirectional")[index % 3]
        steps, batch, size = (
            (4, 1, 3, 5, 2, 1)[index],
            int(g.rng.integers(1, 4)),
            int(g.rng.choice([1, 8, 11])),
        )
        x, *others = operands(g, op, steps, batch, size, 1 + index % 3 // 2)
        inputs = [g.input(x), *((g.input if g.rng.random() < 0.4 else g.constant)(array) for array in others)]
        inputs[3:] = [name if g.rng.random() < 0.7 else "" for name in inputs[3:]]
        attributes = {
            "RNN": {},
            "GRU": {"linear_before_reset": index % 2},
            "LSTM": {"input_forget": index % 2},
        }[op]
        attributes |= {"clip": 0.3} if index in (2, 3) else {}
        g.output(*layer(g, op, inputs, hidden_size=size, direction=direction, **attributes))
    g.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_activations_take_their_parameters_in_order(tmp_path):
    g = Cases(14)
    names = [*ACTIVATIONS, "LeakyRelu"]
    for chosen in (names[::3], names[1::3], names[2::3]):
        parameters = {
            attribute: [g.rng.uniform(0.1, 0.6) for name in chosen if ACTIVATIONS[name] > needs]
            for needs, attribute in enumerate(("activation_alpha", "activation_beta"))
        }
        inputs = map(g.input, operands(g, "GRU", 2, 2, 8, 2)[:4])
        g.output(
            *layer(
                g, "GRU", inputs, hidden_size=8, direction="bidirectional", activations=chosen, **parameters
            )
        )
    inputs = map(g.input, operands(g, "LSTM", 2, 2, 8, 1)[:4])
    g.output(*layer(g, "LSTM", inputs, hidden_size=8, activations=["HardSigmoid", "Relu", "Softsign"]))
    kernels = g.check(tmp_path, optimisation="-O0").manifest["kernels"]
    assert all(kernel["tier"] == "vector" for kernel in kernels)


def test_batch_first_in_every_float_type(tmp_path):
    """ONNX Runtime has neither, so it runs the same numbers in float32 with the batch second."""
    g = Cases(22)
    for dtype in FLOATS:
        plain = Cases(22)
        arrays = operands(g, "LSTM", 3, 2, 4, 2)
        arrays = [array if array.dtype == np.int32 else (array * 32).round() / 32 for array in arrays]
        plain.output(
            *layer(plain, "LSTM", map(plain.input, arrays), hidden_size=4, direction="bidirectional")
        )
        y, *states = plain.reference()
        arrays = [array if array.dtype == np.int32 else array.astype(dtype) for array in arrays]
        inputs = [
            g.input(a.swapaxes(0, 1).copy() if index in (0, 5, 6) else a) for index, a in enumerate(arrays)
        ]
        values = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        for name, value in zip(
            layer(g, "LSTM", inputs, direction="bidirectional", layout=1), values, strict=True
        ):
            if dtype == np.float64:
                g.expect(g.op("Cast", name, to=1), value)
            else:
                g.expect(name, value, dtype)
    g.check(tmp_path, optimisation="-O0")


def test_no_steps_and_lengths_out_of_range(tmp_path):
    g = Cases(14)
    arrays = operands(g, "RNN", 0, 2, 4, 1)
    g.expect(layer(g, "RNN", map(g.input, arrays))[1], arrays[5])
    arrays = operands(g, "RNN", 3, 2, 4, 1)
    g.output(*layer(g, "RNN", [*map(g.input, arrays[:4]), g.input(arrays[4], "lengths")], hidden_size=4))
    program = harness.build(g.model(), tmp_path)
    np.testing.assert_array_equal(program.run(g.arrays)[0], *g.expected.values())
    for length in (-1, 4):
        g.inputs["lengths"] = np.array([1, length], np.int32)
        with pytest.raises(harness.CommandError, match="range"):
            program.run(g.arrays)


def test_refusals(tmp_path):
    g = Cases(14)
    inputs = list(map(g.input, operands(g, "GRU", 2, 2, 4, 1)))
    g.op("GRU", *inputs, hidden_size=5)
    g.op("GRU", *inputs, direction="bidirectional")
    g.op("GRU", *inputs, activations=["Tanh"])
    g.op("GRU", *inputs, activations=["Tanh", "Gelu"])
    g.op("GRU", *inputs, activations=["Tanh", "ScaledTanh"])
    g.op("GRU", *inputs, activation_beta=[1.0])
    phrases = [
        "hidden_size is 5",
        "must have [2, 12, 3]",
        "1 activations but must have 2",
        "'Gelu' is none of",
    ]
    g.assert_refused(tmp_path, [*phrases, "ScaledTanh needs a value", "activation_beta has more values"])
