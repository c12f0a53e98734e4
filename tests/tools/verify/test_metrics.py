"""Each metric against NumPy, and each gate on both sides of its bound."""

import ml_dtypes
import numpy as np
import pytest

from command_support import assert_failed
from tools.verify import verifying
from tools.verify.verifying import X, worst, write_pairs

# The type, the shape, and the axis of the classes.
PORTS = [
    (np.float32, (7, 33), -1),
    (np.float32, (2, 5, 6, 7), 1),
    (np.float32, (2, 9, 11), -1),
    (np.float32, (40,), -1),
    (np.float32, (12, 1), None),
    (np.float32, (), None),
    (np.float16, (9, 8), -1),
    (ml_dtypes.bfloat16, (9, 8), -1),
    (np.float64, (9, 8), -1),
    (np.int8, (50,), None),
    (np.uint8, (5, 10), None),
    (np.int32, (50,), None),
    (np.int64, (50,), None),
    (np.bool_, (50,), None),
]
LOOSEST = [
    "max_abs<=1e300",
    "max_rel<=1e300",
    "rel_l2<=1e300",
    "cosine>=-1",
    "argmax_agreement>=0",
    "identical",
]


def is_float(dtype):
    return np.dtype(dtype).kind in "fV"


def random_pair(random, dtype, shape):
    if dtype is np.bool_:
        return random.random(shape) < 0.5, random.random(shape) < 0.5
    expected = random.normal(size=shape) if is_float(dtype) else random.integers(2, 100, shape)
    noise = random.normal(size=shape) / 2 if is_float(dtype) else random.integers(-1, 2, shape)
    return np.asarray(expected + noise).astype(dtype), np.asarray(expected).astype(dtype)


def in_numpy(actual, expected, axis):
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    error = np.abs(ours - theirs).ravel()
    with np.errstate(divide="ignore"):
        relative = error[error > 0] / np.abs(theirs).ravel()[error > 0]
    found = {
        "max_abs": error.max(),
        "max_rel": relative.max(initial=0),
        "rel_l2": np.linalg.norm(error) / np.linalg.norm(theirs),
        "cosine": np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs),
        "identical": float(actual.tobytes() == expected.tobytes()),
    }
    if not is_float(actual.dtype):
        found["argmax_agreement"] = np.mean(actual == expected)
    elif axis is not None:
        found["argmax_agreement"] = np.mean(ours.argmax(axis) == theirs.argmax(axis))
    return found


def gate_flags(*gates):
    return [f"--gate={gate}" for gate in gates]


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    arrays = {f"p{index}": np.zeros(shape, dtype) for index, (dtype, shape, _) in enumerate(PORTS)}
    return verifying.build(verifying.echo(arrays), tmp_path_factory.mktemp("ports"))


@pytest.mark.parametrize("seed", range(3))
def test_each_metric_is_numpys_on_the_worst_sample(ports, tmp_path, seed):
    random = np.random.default_rng(seed)
    samples = [[random_pair(random, dtype, shape) for dtype, shape, _ in PORTS] for _ in range(4)]
    verdict = ports.verdict(write_pairs(tmp_path, *samples))
    for index, (_, _, axis) in enumerate(PORTS):
        each = [in_numpy(*sample[index], axis) for sample in samples]
        found = verdict["outputs"][index]["worst"]
        assert found.keys() == each[0].keys()
        for metric, entry in found.items():
            values = [measures[metric] for measures in each]
            wanted = pytest.approx((max if metric.startswith(("max", "rel")) else min)(values), rel=1e-12)
            assert float(entry["value"]) == wanted, (PORTS[index], metric)
            assert values[int(entry["sample"][-1])] == wanted


def test_extreme_values_keep_their_digits(ports, tmp_path):
    pairs = [(np.ones(shape, dtype),) * 2 for dtype, shape, _ in PORTS]
    actual, expected = random_pair(np.random.default_rng(0), np.float64, (9, 8))
    pairs[8] = actual * 2.0**1000, expected * 2.0**1000
    pairs[12] = np.full(50, 2**62 + 1), np.full(50, 2**62)
    verdict = ports.verdict(write_pairs(tmp_path, pairs))
    for metric in ("cosine", "rel_l2"):
        assert worst(verdict, 8)[metric] == pytest.approx(in_numpy(actual, expected, -1)[metric])
    assert (worst(verdict, 12)["max_abs"], worst(verdict, 12)["argmax_agreement"]) == (1, 0)


@pytest.mark.parametrize(
    ("metric", "side"),
    [("max_abs", "<"), ("max_rel", "<"), ("rel_l2", "<"), ("cosine", ">"), ("argmax_agreement", ">")],
)
def test_one_bad_sample_fails_a_gate_just_past_its_bound(single, tmp_path, metric, side):
    bad = X.copy()
    bad[0, 0] = 3.5
    data = write_pairs(tmp_path, [(X, X)], [(bad, X)], [(X, X)])
    value, slack = in_numpy(bad, X, -1)[metric], 1e-9 if side == "<" else -1e-9
    loose, tight = (f"{metric}{side}={bound:.17g}" for bound in (value + slack, value - slack))
    assert single.verdict(data, "--gate", loose)["passed"]
    verdict = single.verdict(data, *gate_flags(loose, tight))
    assert not verdict["passed"]
    assert [(gate["passed"], gate["sample"]) for gate in verdict["gates"]] == [
        (True, str(data / "s1")),
        (False, str(data / "s1")),
    ]


def test_only_a_strict_gate_fails_at_its_bound(single, tmp_path):
    gates = gate_flags("max_abs<=0.5", "max_abs<0.5", "argmax_agreement>=1", "argmax_agreement>1")
    verdict = single.verdict(write_pairs(tmp_path, [(X + 0.5, X)]), *gates)
    assert [gate["passed"] for gate in verdict["gates"]] == [True, False, True, False]


@pytest.mark.parametrize(
    ("actual", "expected", "passes"),
    [(X, X, True), (X, X.astype(np.float64), True), (np.nextafter(X, 9), X, False), (X * 0, -X * 0, False)],
)
def test_identical_means_every_bit(single, tmp_path, actual, expected, passes):
    assert single.verdict(write_pairs(tmp_path, [(actual, expected)]), "--gate=identical")["passed"] == passes


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("sides", [(True, False), (False, True), (True, True)])
def test_a_nan_passes_no_gate(single, tmp_path, place, sides):
    samples = [[(X + 1, X)]] * 3
    samples[place] = [tuple(np.where(X == -1, np.nan, X) if has_nan else X for has_nan in sides)]
    for gate in single.verdict(write_pairs(tmp_path, *samples), *gate_flags(*LOOSEST))["gates"]:
        assert (gate["passed"], gate["value"], gate["sample"][-1]) == (False, "NaN", str(place))
        assert gate["problem"] == ("the reference has 1 NaN" if sides[1] else "1 NaN")


def test_an_infinity_passes_only_where_the_reference_has_it(single, tmp_path):
    masked = np.where(X == -1, -np.inf, X)
    assert single.verdict(write_pairs(tmp_path, [(masked, masked)]), *gate_flags(*LOOSEST))["passed"]
    verdict = single.verdict(write_pairs(tmp_path, [(masked, X)]), *gate_flags(*LOOSEST[:4]))
    assert [gate["passed"] for gate in verdict["gates"]] == [False] * 4


@pytest.mark.parametrize(("actual", "expected", "cosine"), [(0, 0, 1), (0, 1, 0), (1, 0, 0)])
def test_the_cosine_of_zeros(single, tmp_path, actual, expected, cosine):
    verdict = single.verdict(write_pairs(tmp_path, [(X * actual, X * expected)]))
    assert (worst(verdict)["cosine"], verdict["passed"]) == (cosine, cosine == 1)


def test_the_default_gates_catch_a_wrong_scale(single, tmp_path):
    result = single.run(write_pairs(tmp_path, [(2 * X, X)]))
    assert_failed(result, 1, "no gate is given")
    assert "FAIL  rel_l2" in result.stdout and "Failed 1 of 2 gates." in result.stdout


def test_a_gate_covers_every_output(double, tmp_path):
    ids = X.astype(np.int64)
    verdict = double.verdict(write_pairs(tmp_path, [(ids, ids), (X + 1, X)]), "--gate=max_abs<=0.5")
    assert (verdict["passed"], verdict["gates"][0]["output"]) == (False, "a/mask_out")


@pytest.mark.parametrize(
    ("gate", "phrase"),
    [
        ("cosin>=0.9", "did you mean 'cosine'"),
        ("cosine", "needs >= or >"),
        ("cosine<=0.9", "needs >= or >"),
        ("cosine>=99", "from -1 to 1"),
        ("max_abs<=nan", "and a number"),
        ("identical>=1", "takes no bound"),
    ],
)
def test_a_bad_gate(single, tmp_path, gate, phrase):
    assert_failed(single.run(tmp_path, "--gate", gate), 2, "--gate", phrase)
