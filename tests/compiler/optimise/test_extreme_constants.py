"""The graph's order stays where merging constants or reordering would overflow, underflow or cancel."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import harness
from graphs import Graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Net(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def positive(self, size, *shape):
        return np.float32(self.random.uniform(1, 2, shape) * size)

    def number(self, values):
        return self.constant(np.float32(values))

    def layer(self, kind, x_size, weight_size):
        if kind == "MatMul":
            x, weights = self.positive(x_size, 3, 4), self.positive(weight_size, 4, 5)
            return self.op(kind, self.input(x), self.constant(weights))
        group = 4 if kind == "depthwise" else 1
        x, weights = self.positive(x_size, 1, 4, 3, 3), self.positive(weight_size, 4, 4 // group, 2, 2)
        return self.op("Conv", self.input(x), self.constant(weights), group=group)

    def chain(self, x, *steps, channels=(5,)):
        """A single number would become a literal, so each channel has its own."""
        for op, value in steps:
            x = self.op(op, x, self.number(np.full(channels, value)))
        return x

    def check(self, folder, *flags):
        """Each element against ONNX's evaluator, in float32."""
        outputs = harness.run(self.model(), self.arrays, folder, flags=flags, optimisation="-O0").outputs
        expected = ReferenceEvaluator(self.model()).run(None, self.inputs)
        wrong = [
            name
            for name, actual, wanted in zip(self.outputs, outputs, expected, strict=True)
            if not np.allclose(actual, wanted, rtol=1e-5, atol=3e-45, equal_nan=True)
        ]
        assert not wrong


def test_scales_after_a_layer(tmp_path):
    net = Net()
    for kind, channels in [("MatMul", (5,)), ("Conv", (4, 1, 1)), ("depthwise", (4, 1, 1))]:
        for x, weights, scale in [
            (1e-20, 1e10, 1e30),
            (1e-20, 1e35, 1e5),
            (1e30, 1e-30, 1e-20),
            (1e30, 1e-37, 1e-6),
        ]:
            net.output(net.chain(net.layer(kind, x, weights), ("Mul", scale), channels=channels))
    x, weights = net.input(net.positive(1e-20, 3, 4)), net.constant(net.positive(1e10, 4, 5))
    net.output(net.op("Gemm", x, weights, alpha=1e30))
    net.output(net.chain(net.layer("MatMul", 1e30, 1), ("Mul", 1e-30), ("Mul", 1e-30)))
    net.output(net.chain(net.layer("MatMul", 1e20, 1), ("Mul", 1e30), ("Mul", 1e-30)))
    net.output(net.chain(net.layer("MatMul", 1e30, 1e10), ("Mul", 0)))
    net.output(net.chain(net.layer("MatMul", 1, 1), ("Mul", 3), ("Add", 3 << 22), ("Add", -3 << 22)))
    net.output(net.op("Reciprocal", net.chain(net.layer("MatMul", 0, 1), ("Mul", -3))))
    mask = net.input(np.float32(net.random.random((1, 1, 12, 12)) < 0.8))
    counts = net.op("Conv", mask, net.number(np.ones((4, 1, 3, 3))))
    net.output(net.op("Sign", net.chain(counts, ("Add", -7), ("Mul", 0.1), channels=(4, 1, 1))))
    net.check(tmp_path)


@pytest.mark.parametrize("source", ["constant", "input"])
def test_normalisations(tmp_path, source):
    net = Net()

    def parameters(*columns):
        return (getattr(net, source)(np.float32(column)) for column in columns)

    # For each channel: the size of x - mean, the gain, the mean and the variance.
    channels = [(1, 1, 0, 1), (1, 0.7, 1e6, 1), (1e-20, 1e30, 0, 1e-30), (1e30, 1e-30, 0, 1e36), (1, 1, 1, 0)]
    sizes, gains, means, variances = np.float32([*channels, (0, 1e10, 1e30, 1)]).T
    x = net.input(net.positive(1, 4, len(sizes)) * sizes + means)
    net.output(net.op("BatchNormalization", x, *parameters(gains, sizes * 0, means, variances), epsilon=0.0))
    flat = net.input(np.ones((1, 2, 4), np.float32))
    net.output(net.op("InstanceNormalization", flat, *parameters([1e37, 1], [3, 4])))
    net.output(net.op("GroupNormalization", flat, *parameters([1e37, 1], [3, 4]), num_groups=2))
    statistics = parameters([1e37, 1], [3, 4], [0, 0], [1, 1])
    net.output(net.op_with_outputs("BatchNormalization", 3, flat, *statistics, training_mode=1)[0])
    net.check(tmp_path)


def test_products_and_powers(tmp_path):
    net = Net()
    factors = np.tile(np.float32([[8, 0.125], [2**100, 2**-100]]), 200)
    for x in (net.input(factors), net.constant(factors)):
        net.output(net.op("ReduceProd", x, net.constant([1])))
    values = net.input(np.float32([2**100, np.nan, 2**-100, np.inf] * 16))
    mask = net.input(np.array([True, False] * 32))
    places = net.op("Transpose", net.op("NonZero", mask))
    net.output(net.op("ReduceProd", net.op("GatherND", values, places)))
    net.output(net.op("Pow", net.input(np.float32([1e20, -3e19, 2, 0, np.inf])), net.number(-2)))
    net.check(tmp_path)
