"""The error of ingot's own float32 functions, in units in the last place, against float64."""

import numpy as np
import pytest
import scipy.special

import harness
from compiler.kernels.sweep import SEED, TARGETS
from graphs import Graph

pytestmark = pytest.mark.xdist_group("accuracy")

# Each function's oracle, and its largest error.
FUNCTIONS = {
    "Exp": (np.exp, 1.1),
    "Log": (np.log, 1),
    "Tanh": (np.tanh, 2.5),
    "Erf": (scipy.special.erf, 2.5),
    "Sigmoid": (scipy.special.expit, 3.5),
    "Sin": (np.sin, 2),
    "Cos": (np.cos, 2),
}
FLOAT32 = np.finfo(np.float32)
COUNT = 1 << 19


def sample():
    random = np.random.default_rng(SEED)
    edges = [
        0,
        FLOAT32.smallest_subnormal,
        FLOAT32.tiny,
        0.5**0.5,
        1,
        2**0.5,
        4,
        10,
        87,
        89,
        104,
        FLOAT32.max,
    ]
    edges += [np.log(float(limit)) for limit in (FLOAT32.max, FLOAT32.tiny, FLOAT32.smallest_subnormal)]
    # Where sin and cos change their reduction, and where they are nearest to 0, at each scale.
    edges += [2**17, 7.729179e28, *(np.pi / 2 * turns for turns in (1, 2, 3, 161, 322, 51819, 52174, 573204))]
    near_edges = (
        np.abs(np.float32(edges)).view(np.int32)[:, None] + np.arange(-64, 65, dtype=np.int32)
    ).clip(0)
    parts = [
        random.integers(0, 1 << 32, COUNT, np.uint32).view(np.float32),  # With denormals and NaNs.
        *(random.uniform(-reach, reach, COUNT).astype(np.float32) for reach in (1, 5, 110)),
        *(near_edges.ravel().view(np.float32) * sign for sign in (1, -1)),
    ]
    return np.concatenate(parts)


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    with np.errstate(invalid="ignore"):
        x = sample()
    graph = Graph()
    name = graph.input(x)
    graph.output(*(graph.op(op, name) for op in FUNCTIONS))
    folder = tmp_path_factory.mktemp("accuracy")
    results = [harness.run(graph.model(), [x], folder, target=target).outputs for target in TARGETS]
    return x, {op: [outputs[index] for outputs in results] for index, op in enumerate(FUNCTIONS)}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_error_in_ulps(computed, op):
    (x, results), (oracle, most_ulps) = computed, FUNCTIONS[op]
    actual = results[op][0]
    with np.errstate(all="ignore"):
        exact = oracle(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    special = ~np.isfinite(rounded) | np.isinf(x) | (x == 0)
    harness.assert_same_bits(actual[special], rounded[special])
    measured = ~special
    if op == "Sigmoid":  # It gives 0 in place of the smallest denormals.
        flushed = (actual == 0) & (exact < FLOAT32.tiny / 2)
        measured &= ~flushed
    _, exponents = np.frexp(np.maximum(np.abs(exact[measured]), FLOAT32.tiny))
    ulps = np.abs(actual[measured] - exact[measured]) / np.ldexp(1.0, exponents - 24)
    print(f"{op}: {ulps.max():.3f} ulps at {x[measured][ulps.argmax()]!r}")
    assert ulps.max() <= most_ulps


@pytest.mark.parametrize("op", FUNCTIONS)
def test_the_same_bits_on_every_target(computed, op):
    results = computed[1][op]
    if len(results) == 1:
        pytest.skip("this CPU runs only one target")
    for other in results[1:]:
        harness.assert_same_bits(other, results[0])
