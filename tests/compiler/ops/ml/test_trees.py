"""Tree ensembles against ONNX Runtime, and those of real converters against their libraries."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import command_support
import harness
from ranged import Ranged
from zoo import cache
from zoo.skipping import fetch_or_skip

FEATURES = 5
MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
# Features and thresholds come from one short list, so that they are often equal.
NUMBERS = (
    -np.inf,
    -2.5,
    -1,
    -0.0,
    0.0,
    1e-42,
    0.1,
    1,
    np.nextafter(np.float32(1), 2),
    3,
    2**24,
    np.inf,
    np.nan,
)
SIZES = [{"rows": count} for count in (150, 64, 1)]
# Gives the targets that a leaf of that tree has weights for.
Voter = Callable[[int], Sequence[int]]


class Forests(Ranged):
    def __init__(self, version: int = 3, dtype: Any = np.float32) -> None:
        super().__init__(rows=(0, 150))
        self.version, self.dtype = version, np.dtype(dtype)
        numbers = NUMBERS if self.dtype.kind == "f" else (-3, -1, 0, 1, 3, 2**24, 2**24 + 1)

        def fill(shape: tuple[int, ...], _: object) -> np.ndarray:
            rows = self.generator.choice(numbers, shape).astype(dtype)
            rows[:, 0] = np.round(rows[:, 0])  # for sets: in some, ONNX Runtime drops a feature's fraction
            return rows

        self.x = self.tensor("rows", FEATURES, fill=fill)

    def ensemble(self, op: str, **attributes: Any) -> None:
        count = 1 + (op == "TreeEnsembleClassifier")
        self.output(*self.op_with_outputs(op, count, self.x, domain="ai.onnx.ml", **attributes))

    def some_of(self, count: int) -> Voter:
        return lambda _: np.flatnonzero(self.generator.random(count) < 0.4).tolist()

    def numbered(
        self, prefix: str, voter: Voter, trees: int = 11, least: float = -1, most: float = 1
    ) -> dict:
        """Random trees, from a lone leaf up, as the attributes of a classifier or a regressor."""
        random, nodes, votes = self.generator, [], []

        def grow(tree: int, ids: itertools.count, depth: int) -> int:
            node = [tree, next(ids), "LEAF", 0, 0.0, 0, 0, 0]
            nodes.append(node)
            if random.random() < 0.9 - depth / 8:
                test = [f"BRANCH_{random.choice(MODES)}", random.integers(FEATURES), random.choice(NUMBERS)]
                node[2:] = [*test, random.integers(2), grow(tree, ids, depth + 1), grow(tree, ids, depth + 1)]
            else:
                votes.extend((tree, node[1], target, random.uniform(least, most)) for target in voter(tree))
            return node[1]

        for tree in range(trees):
            grow(3 * tree, itertools.count(), 0)
        names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
        found = {
            f"nodes_{name}": list(column)
            for name, column in zip(names.split(), zip(*nodes, strict=True), strict=True)
        }
        for name, column in zip(
            ("treeids", "nodeids", "ids", "weights"), zip(*votes, strict=True), strict=True
        ):
            found[f"{prefix}_{name}"] = list(column)
        for name in ("nodes_values", f"{prefix}_weights") * (self.dtype == np.float64 and self.version == 3):
            found[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(found.pop(name), np.float64))
        return found

    def listed(self, targets: int, trees: int = 11) -> dict:
        """Random trees as the attributes of TreeEnsemble."""
        random, nodes, leaves, members = self.generator, [], [], []

        def grow(depth: int) -> tuple[int, int]:
            if random.random() > 1 - depth / 6:
                leaves.append(random.integers(targets))
                return 1, len(leaves) - 1
            place, mode = len(nodes), min(random.integers(9), 6)
            nodes.append([mode, random.choice(NUMBERS[:-1]), random.integers(FEATURES), random.integers(2)])
            if mode == 6:
                nodes[place][2] = 0
                members.extend(
                    [*random.choice([-1, 0, 1, 2, 3, 2**24], random.integers(1, 6), replace=False), np.nan]
                )
            nodes[place] += [*grow(depth + 1), *grow(depth + 1)]
            return 0, place

        roots = [grow(0)[1] for _ in range(trees)]
        modes, splits, *columns = zip(*nodes, strict=True)
        names = "featureids missing_value_tracks_true trueleafs truenodeids falseleafs falsenodeids"
        numbers = {
            "nodes_splits": splits,
            "membership_values": members,
            "leaf_weights": random.random(len(leaves)) / trees,
        }
        return {
            **{f"nodes_{name}": column for name, column in zip(names.split(), columns, strict=True)},
            **{
                name: numpy_helper.from_array(np.array(values, self.dtype))
                for name, values in numbers.items()
            },
            "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
            "leaf_targetids": leaves,
            "tree_roots": roots,
            "n_targets": targets,
        }

    def reference(self, names: Sequence[str] = ()) -> list[np.ndarray]:
        """ONNX Runtime has TreeEnsemble's codes for SOFTMAX and LOGISTIC the other way round than ONNX."""
        given = [each for node in self.nodes for each in node.attribute if each.name == "post_transform"]
        swapped = [each for each in given if each.i in (1, 2)]
        for each in swapped:
            each.i = 3 - each.i
        outputs = super().reference(names)
        for each in swapped:
            each.i = 3 - each.i
        return outputs

    def _model(
        self, inputs: dict[str, np.ndarray], constants: dict[str, np.ndarray], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        model = super()._model(inputs, constants, outputs)
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", self.version))
        return model


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.long)])
def test_regressors(tmp_path: Path, dtype: type) -> None:
    g = Forests(dtype=dtype)
    for aggregate, targets in itertools.product(("SUM", "AVERAGE", "MIN", "MAX"), (1, 3)):
        trees = g.numbered("target", g.some_of(3), 3) if targets > 1 else g.numbered("target", lambda _: [0])
        bases = {"base_values": [0.5, -1.0, 2.0][:targets]} if aggregate != "MIN" else {}
        g.ensemble("TreeEnsembleRegressor", n_targets=targets, aggregate_function=aggregate, **trees, **bases)
    for transform, targets in itertools.product(TRANSFORMS[1:], (1, 3)):
        trees = g.numbered("target", lambda tree, targets=targets: [tree // 3 % targets], 4, 0.05, 0.2)
        g.ensemble("TreeEnsembleRegressor", n_targets=targets, post_transform=transform, **trees)
    g.check(tmp_path, SIZES)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.long)])
def test_the_listed_form_with_sets(tmp_path: Path, dtype: type) -> None:
    g = Forests(5, dtype)
    for aggregate, targets in itertools.product(range(4), (1, 4)):
        g.ensemble("TreeEnsemble", aggregate_function=aggregate, **g.listed(targets))
    for transform in range(1, 4):
        g.ensemble("TreeEnsemble", post_transform=transform, **g.listed(3))
    g.check(tmp_path, SIZES)


@pytest.mark.parametrize(
    "transform", ["LOGISTIC", *(pytest.param(name, marks=pytest.mark.long) for name in TRANSFORMS[:2])]
)
def test_two_classes(tmp_path: Path, transform: str) -> None:
    g = Forests(1)
    for voted, least, bases in itertools.product(
        ([0], [1], [0, 1], None), (0, -0.3), ([], [0.1], [0.1, -0.2])
    ):
        if voted or len(bases) != 1:  # ONNX Runtime leaves a score unwritten there.
            trees = g.numbered(
                "class", (lambda _, voted=voted: voted) if voted else g.some_of(2), 3, least, 0.3
            )
            labels = [7, 4] if voted in ([0], [1]) else [0, 1]
            trees |= {"base_values": bases} if bases else {}
            g.ensemble("TreeEnsembleClassifier", classlabels_int64s=labels, post_transform=transform, **trees)
    g.check(tmp_path, SIZES[:1], sanitizers="")


@pytest.mark.parametrize(
    "dtype",
    [np.int64, *(pytest.param(each, marks=pytest.mark.long) for each in (np.int32, np.float32, np.float64))],
)
def test_many_classes(tmp_path: Path, dtype: type) -> None:
    g = Forests(dtype=dtype)
    cases = [
        (g.numbered("class", lambda _: range(3), 9, 0.25, 0.25), 3),  # ties
        (g.numbered("class", lambda tree: [tree // 3 % 4], 17) | {"post_transform": "SOFTMAX"}, 4),
        (
            g.numbered("class", lambda _: [g.generator.integers(10)], 3, -1, 0),
            10,
        ),  # classes without a weight lose
        (g.numbered("class", g.some_of(3), 2) | {"base_values": [0.1, 0.2, -0.3]}, 3),
    ]
    for trees, count in cases:
        g.ensemble("TreeEnsembleClassifier", classlabels_int64s=range(count + 4, 4, -1), **trees)
    g.check(tmp_path, SIZES)


@pytest.mark.long
def test_sums_have_the_same_bits_for_every_batch_target_and_thread_count(tmp_path: Path) -> None:
    g = Forests()
    g.ensemble("TreeEnsembleRegressor", n_targets=1, **g.numbered("target", lambda _: [0], 43))
    g.ensemble("TreeEnsembleRegressor", n_targets=3, **g.numbered("target", g.some_of(3), 43))
    program = g.check(tmp_path, share_all=True, sanitizers="")
    g.assert_fixed_builds_agree(program, tmp_path, [{"rows": 1}])
    g.assert_fixed_builds_agree(program, tmp_path, [{"rows": 70}], target="generic", compiler="clang")


def stump(**changes: Any) -> Forests:
    """Tree 4 has a test, node 0, whose children are a leaf and another test."""
    g = Forests()
    trees = {
        "nodes_treeids": [4] * 5,
        "nodes_nodeids": range(5),
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
        "nodes_featureids": [3, 0, 1, 0, 0],
        "nodes_values": [1.5, 0.0, -0.1, 0.0, 0.0],
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0],
        "nodes_truenodeids": [1, 0, 3, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0],
        "target_treeids": [4] * 3,
        "target_nodeids": [1, 3, 4],
        "target_ids": [0] * 3,
        "target_weights": [0.25, 2.0, -7.0],
    }
    g.ensemble("TreeEnsembleRegressor", name="forest", n_targets=1, **trees | changes)
    return g


def test_a_forest_whose_votes_are_even_gives_the_first_class(tmp_path: Path) -> None:
    """As in scikit-learn. In float32, 250 weights of 1 / 500 add up to more than a half."""
    g, zeros = Forests(), [0] * 500
    nodes = {f"nodes_{name}ids": zeros for name in ("node", "feature", "truenode", "falsenode")}
    nodes |= {"nodes_treeids": range(500), "nodes_modes": ["LEAF"] * 500, "nodes_values": [0.0] * 500}
    votes = {
        "class_treeids": range(500),
        "class_nodeids": zeros,
        "class_ids": zeros,
        "class_weights": [0.0, 1 / 500] * 250,
    }
    g.ensemble("TreeEnsembleClassifier", classlabels_int64s=[3, 8], **nodes, **votes)
    labels, chances = g.build(tmp_path, sanitizers="").run(g.arrays)
    assert set(labels) == {3}
    assert set(chances.flat) == {0.5}


def test_a_long_chain_whose_tests_share_their_children(tmp_path: Path) -> None:
    """It has more paths than could be written out. Converters share a child among the tests of a category."""
    g, count = Forests(), 2000
    tests, ends = range(count), [0, 0]
    nodes = {
        "nodes_treeids": [0] * (count + 2),
        "nodes_nodeids": range(count + 2),
        "nodes_modes": ["BRANCH_LEQ"] * count + ["LEAF"] * 2,
        "nodes_featureids": [test % FEATURES for test in tests] + ends,
        "nodes_values": [0.5] * (count + 2),
        "nodes_truenodeids": [test + 2 for test in tests] + ends,
        "nodes_falsenodeids": [test + 1 for test in tests] + ends,
    }
    votes = {"target_treeids": ends, "target_nodeids": [count, count + 1], "target_ids": ends}
    g.ensemble("TreeEnsembleRegressor", n_targets=1, target_weights=[1.0, 2.0], **nodes, **votes)
    places, rows = np.zeros(150, int), g.arrays[0]
    for test in tests:
        places[places == test] += 1 + (rows[places == test, test % FEATURES] <= 0.5)
    np.testing.assert_array_equal(g.build(tmp_path, sanitizers="").run([rows])[0][:, 0], places - count + 1)


def test_the_trees_can_be_read_in_the_c(tmp_path: Path) -> None:
    g = stump()
    text = harness.generate(g.model(), tmp_path, flags=g.flags()).c_file.read_text()
    assert re.findall(r"/\* (\d+: (?:x\[|leaf, y).*) \*/", text) == [
        "0: x[3] <= 1.5 or missing ? 1 : 2",
        "1: leaf, y[0] 0.25",
        "2: x[1] > -0.1 ? 4 : 3",
        "3: leaf, y[0] -7",
        "4: leaf, y[0] 2",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"nodes_truenodeids": [1, 0, 0, 0, 0]},
            "node 2 of tree 4 leads back to node 0 of tree 4, which makes a cycle",
        ),
        ({"nodes_falsenodeids": [2, 0, 2, 0, 0]}, "node 2 of tree 4 leads back to node 2 of tree 4"),
        ({"nodes_falsenodeids": [2, 0, 9, 0, 0]}, "node 2 of tree 4 has the child 9, which that tree lacks"),
        ({"nodes_featureids": [3, 0, 5, 0, 0]}, "node 2 of tree 4 reads feature 5, but a row has 5 features"),
        ({"nodes_featureids": [-1, 0, 1, 0, 0]}, "node 0 of tree 4 reads feature -1"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "node 3 of tree 4 is listed twice"),
        ({"nodes_modes": ["BRANCH_NEAR"] * 5}, "node 0 of tree 4 has the unknown mode"),
        ({"nodes_values": [1.0]}, "nodes_values has 1 elements, but nodes_nodeids has 5"),
        ({"target_ids": [0, 1, 0]}, "node 3 of tree 4 has a weight for target 1"),
        ({"target_nodeids": [1, 3, 8]}, "a weight for node 8 of tree 4, which does not exist"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 targets"),
    ],
)
def test_a_broken_tree_is_refused_with_its_place(tmp_path: Path, changes: dict, message: str) -> None:
    g = stump(**changes)
    error = command_support.refusal(command_support.save(g.model(), tmp_path), *g.flags())
    assert message in error
    assert "forest" in error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": 0, "nodes_truenodeids": 0}, "node 0 leads back to node 0, which makes a cycle"),
        (
            {"nodes_falseleafs": 1, "nodes_falsenodeids": 999},
            "node 0 has the child leaf 999, which does not exist",
        ),
        ({"nodes_featureids": 5}, "node 0 reads feature 5"),
        ({"tree_roots": -1}, "tree 0 starts at node -1"),
        ({"leaf_targetids": 2}, "leaf 0 has a weight for target 2"),
    ],
)
def test_a_broken_listed_tree_is_refused_with_its_place(tmp_path: Path, changes: dict, message: str) -> None:
    g = Forests(5)
    trees = g.listed(2)
    g.ensemble("TreeEnsemble", **trees | {name: [first, *trees[name][1:]] for name, first in changes.items()})
    assert message in command_support.refusal(command_support.save(g.model(), tmp_path), *g.flags())


@pytest.mark.long
@pytest.mark.parametrize("name", ["random_forest", "imputed_forest", "xgboost", "lightgbm"])
def test_a_converted_model_gives_its_librarys_labels(tmp_path: Path, name: str) -> None:
    folder = fetch_or_skip(cache.SUPPORT / "zoo" / "ensembles.py", "converters")
    model, rows = folder / f"{name}.onnx", np.load(folder / "rows.npy")
    session = onnxruntime.InferenceSession(model)
    port = session.get_inputs()[0].name
    flags = [f"--input_shape={port}:1~{len(rows)},{rows.shape[1]}"]
    labels, chances = harness.run(model, [rows], tmp_path, flags=flags, threads=2).outputs
    # skl2onnx does not write which way a random forest sends a missing value.
    kept = ~np.isnan(rows).any(axis=1) | (name != "random_forest")
    np.testing.assert_array_equal(labels[kept], np.load(folder / f"{name}.labels.npy")[kept])
    np.testing.assert_allclose(chances[kept], np.load(folder / f"{name}.probabilities.npy")[kept], atol=1e-5)
    theirs = [
        list(row.values()) if isinstance(row, dict) else row for row in session.run(None, {port: rows})[1]
    ]
    np.testing.assert_allclose(chances, theirs, atol=1e-5)
