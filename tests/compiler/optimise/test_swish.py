"""Each way to write x sigmoid(x) becomes one function, which is as accurate as docs/numerics.md says."""

import numpy as np
import onnx
import scipy.special

import harness
from command_support import INGOT
from graphs import Graph

EDGES = [0.0, -0.0, 1e-30, -1e-30, 100, -100, 3e38, -3e38, np.inf, -np.inf, np.nan]
POINTS = np.float32([*np.linspace(-10, 10, 100001), *np.linspace(-90, 90, 10001), *EDGES])


def is_joined(program):
    return any(each["rule"] == "swish" for each in program.manifest["rewrites"])


def test_every_form_has_the_same_accurate_bits(tmp_path):
    g = Graph(opset=24)
    x = g.input(POINTS)
    g.output(g.op("Swish", x), g.op("Mul", x, g.op("Sigmoid", x)), g.op("Mul", g.op("Sigmoid", x), x))
    result = harness.run(g.model(), g.arrays, tmp_path)
    with np.errstate(invalid="ignore"):
        wanted = POINTS * scipy.special.expit(POINTS.astype(np.float64))
    for reach, tolerance in [(10, 9e-7), (np.inf, 2e-6)]:
        near = ~(abs(POINTS) > reach)
        np.testing.assert_allclose(result.outputs[0][near], wanted[near], rtol=tolerance, atol=1e-34)
    apart = harness.run(g.model(), g.arrays, tmp_path, flags=["--fusion=false"], target="generic")
    for output in [*result.outputs, *apart.outputs]:
        harness.assert_same_bits(output, result.outputs[0])
    assert is_joined(result)
    assert not is_joined(harness.generate(g.model(), tmp_path, flags=["--exact"]))


def test_other_gates_and_sigmoids_that_others_read_stay(tmp_path):
    g = Graph()
    x = g.input(POINTS[:100000:1000].reshape(10, 10))
    shared = g.op("Sigmoid", x)
    g.output(g.op("Mul", x, shared), shared, g.op("Mul", x, g.op("Transpose", g.op("Sigmoid", x))))
    result = harness.run(g.model(), g.arrays, tmp_path)
    assert not is_joined(result)
    for actual, wanted in zip(result.outputs, g.reference(), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=2e-6)


def test_probes_keep_the_bits_of_the_build(tmp_path):
    g = Graph()
    x = g.input(POINTS[:100000:100])
    g.output(g.op("Mul", x, g.op("Sigmoid", x)))
    onnx.save(g.model(), tmp_path / "net.onnx")
    report = harness.execute(INGOT, "verify", "net.onnx", "--layers", cwd=tmp_path)
    assert "other steps of its Swish" in report
    assert "With probes" not in report
