"""Each way to write a GELU becomes one function, which is as accurate as docs/numerics.md says."""

import itertools
import math

import numpy as np
import onnx

import harness
from command_support import INGOT
from graphs import Graph

EDGES = [0.0, 1e-30, -1e-30, 100, -100, 3e38, -3e38]
POINTS = np.float32([*np.linspace(-12, 12, 100001), *EDGES])


def written_out(g, x, *, order=(0, 1, 2), scale=("Div", 2**0.5), one=1):
    erf = g.op("Erf", g.op(scale[0], x, g.constant(np.float32(scale[1]))))
    factors = [x, g.constant(np.float32(0.5)), g.op("Add", erf, g.constant(np.float32(one)))]
    first, second, third = (factors[place] for place in order)
    return g.op("Mul", third, g.op("Mul", first, second)), erf


def joined(program):
    return {name for each in program.manifest["rewrites"] if each["rule"] == "gelu" for name in each["nodes"]}


def test_every_form_has_the_same_accurate_bits(tmp_path):
    g = Graph()
    x = g.input(POINTS)
    g.output(g.op("Gelu", x), written_out(g, x, scale=("Mul", 0.5**0.5))[0])
    g.output(*(written_out(g, x, order=order)[0] for order in itertools.permutations(range(3))))
    result = harness.run(g.model(), g.arrays, tmp_path)
    wanted = np.array([point * math.erfc(-point / 2**0.5) / 2 for point in POINTS.tolist()])
    assert (abs(result.outputs[0] - wanted) <= 1.8e-7 * abs(POINTS)).all()
    assert not result.outputs[0][POINTS < -11].any()
    apart = harness.run(g.model(), g.arrays, tmp_path, flags=["--fusion=false"], target="generic")
    for output in [*result.outputs, *apart.outputs]:
        harness.assert_same_bits(output, result.outputs[0])
    assert not joined(harness.generate(g.model(), tmp_path, flags=["--exact"]))


def test_lookalikes_and_steps_that_others_read_stay(tmp_path):
    g = Graph()
    x = g.input(POINTS[:-2:100])
    g.output(written_out(g, x, scale=("Div", 1.414))[0], written_out(g, x, one=1.001)[0], *written_out(g, x))
    result = harness.run(g.model(), g.arrays, tmp_path)
    assert not joined(result)
    for actual, wanted in zip(result.outputs, g.reference(), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-6)


def test_probes_keep_the_bits_of_the_build(tmp_path):
    g = Graph()
    g.output(written_out(g, g.input(POINTS[:-2:100]))[0])
    onnx.save(g.model(), tmp_path / "net.onnx")
    report = harness.execute(INGOT, "verify", "net.onnx", "--layers", cwd=tmp_path)
    assert "other steps of its GELU" in report
    assert "With probes" not in report
