"""An integer product has a shorter last tile only where some run can take it."""

import numpy as np

from ranged import Ranged


def test_ranges_that_start_at_a_few_rows(tmp_path):
    g = Ranged(a=(1, 2), b=(2, 4), c=(3, 6), d=(2, 9))
    for rows in (*g.ranges, "2 * a"):
        x = g.tensor(rows[-1], 32, fill=lambda shape, _: g.generator.integers(0, 256, shape, np.uint8))
        weights = g.constant(g.generator.integers(-63, 64, (32, 32), np.int8))
        g.case("MatMulInteger", x if rows in g.ranges else g.op("Concat", x, x, axis=0), weights)
    ends = [{name: span[end] for name, span in g.ranges.items()} for end in (0, 1)]
    g.check(tmp_path, ends, sanitizers="")
