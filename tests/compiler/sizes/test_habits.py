"""What exported models do with their sizes, and what a user is told when one does not suit."""

import pytest

from command_support import inspect, save
from ranged import Ranged


def windows():
    """Pads a map to whole windows and then to even sides, as Swin does."""
    g = Ranged(height=(1, 60), width=(1, 60))
    x = g.tensor("height", "width", 4)

    def padded(x, unit):
        rests = [g.op("Mod", g.size(x, axis), g.ints(unit)) for axis in (0, 1)]
        ends = [g.op("Mod", g.op("Sub", g.ints(unit), rest), g.ints(unit)) for rest in rests]
        return g.op("Pad", x, g.ints(0, 0, 0, *ends, 0))

    whole = padded(x, 7)
    down, across = (g.op("Div", g.size(whole, axis), g.ints(7)) for axis in (0, 1))
    parts = g.op("Transpose", g.op("Reshape", whole, g.ints(down, 7, across, 7, 4)), perm=[0, 2, 1, 3, 4])
    g.case("Softmax", g.op("Reshape", parts, g.ints(-1, 49, 4)), axis=1)
    halved = g.op("Slice", x, g.ints(0, 0), g.ints(2**62, 2**62), g.ints(0, 1), g.ints(2, 2))
    g.case("Softmax", g.op("Reshape", padded(halved, 2), g.ints(-1, 4)))
    return g


def test_a_map_padded_to_windows_has_a_tight_bound(tmp_path):
    g = windows()
    summary = inspect(save(g.model(), tmp_path), *g.flags())
    assert [output["shape"] for output in summary["outputs"]] == [[81, 49, 4], [900, 4]]
    g.check(tmp_path)


@pytest.mark.parametrize("span", [(0, 0), (1, 1)])
def test_an_axis_that_is_empty_in_every_run(tmp_path, span):
    g = Ranged(batch=(1, 3), length=span)
    x = g.tensor("batch", f"length - {span[0]}" if span[0] else "length", 8)
    g.case("Neg", g.tensor("length"))
    g.case("Add", g.op("MatMul", x, g.weights(8, 16)), g.weights(16))
    g.case("Softmax", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 2, 1])))
    g.case("LayerNormalization", x, g.weights(8))
    g.case("ReduceSum", x, g.ints(1))
    g.case("MatMul", g.op("Concat", x, g.tensor("batch", 2, 8), axis=1), g.weights(8, 16))
    flags = ["--dim=batch=1..3", f"--dim=length={span[0]}..{span[1]}"]
    g.flags = lambda: flags  # a range of one size, which is not a fixed size
    g.check(tmp_path)


def test_sizes_that_do_not_suit_a_node_are_told_which_and_why(tmp_path):
    g = Ranged(length=(1, 40))
    x = g.tensor(1, 2, "length")
    pooled = g.op("MaxPool", x, kernel_shape=[4], strides=[2], pads=[1, 1])
    g.case("Concat", x, g.op("Tile", pooled, g.ints(1, 1, 2)), axis=1)
    g.case("Conv", x, g.weights(2, 2, 5))
    program = g.check(tmp_path, [{"length": 6}, {"length": 40}])
    told = r"the sizes length={} do not suit node '.*' \({}\), which needs {} \(SHAPE_MISMATCH\)"
    g.assert_run_fails(program, {"length": 7}, told.format(7, "Concat", ".*length / 2.*"))
    g.assert_run_fails(program, {"length": 4}, told.format(4, "Conv", "length >= 5"))
