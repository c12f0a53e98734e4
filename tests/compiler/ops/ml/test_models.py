"""Linear models, SVMs and what prepares their features, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from compiler.ops.ml.classical import SIZES, Classical


def test_features(tmp_path):
    g = Classical()
    x, gaps = g.tensor("rows", 4), g.drawn([np.nan, 0, -0.5, 1, 2.5, -3])
    whole, wide = g.drawn(range(-3, 14), dtype=np.int64), g.tensor("rows", 4, dtype=np.float64)
    for each in (x, whole, wide):
        g.ml_case("Scaler", each, offset=g.floats(4), scale=g.floats(4))
    g.ml_case("Scaler", gaps, offset=[1.0], scale=[3.0])
    g.ml_case("Imputer", gaps, imputed_value_floats=g.floats(4), replaced_value_float=np.nan)
    g.ml_case("Imputer", gaps, imputed_value_floats=[7.0], replaced_value_float=1.0)
    g.ml_case("Imputer", whole, imputed_value_int64s=[9, 8, 7, 6], replaced_value_int64=-1)
    g.ml_case("Binarizer", g.drawn([0, 1, 2]), threshold=1.0)
    for norm in ("MAX", "L1", "L2"):
        g.ml_case("Normalizer", g.drawn([0, 0, 0, -2, 3, np.nan], 2), norm=norm)
    g.ml_case("ArrayFeatureExtractor", x, g.ints(3, 0, 0))
    g.ml_case("ArrayFeatureExtractor", g.ints(5, 7, 9), g.indices("rows", 1, below=3, signed=False))
    g.ml_case("FeatureVectorizer", x, gaps, x, inputdimensions=[4, 2, 6])
    g.check(tmp_path, SIZES)


def test_encoders(tmp_path):
    g = Classical()
    gaps, whole = g.drawn([np.nan, 0, -0.5, 1, 2.5, -3]), g.drawn([*range(-3, 30), 2**40 + 1], dtype=np.int64)
    for each in (gaps, whole):
        g.ml_case("OneHotEncoder", each, cats_int64s=[2, 0, -3, 1])
        g.ml_case("OneHotEncoder", each, cats_int64s=[0, 2**40, 2**40 + 1])
    g.ml_case("OneHotEncoder", gaps, cats_int64s=[1, 0, 1])
    g.ml_case("LabelEncoder", gaps, keys_floats=[1.0, np.nan, 0.0], values_int64s=[4, 5, 6])
    g.ml_case("LabelEncoder", whole, keys_int64s=[3, 1, 3], values_floats=g.floats(3), default_float=9.0)
    g.ml_case("LabelEncoder", whole, keys_int64s=range(25, -1, -2), values_int64s=range(13), default_int64=77)
    g.ml_case("LabelEncoder", gaps, keys_floats=[np.nan, *np.arange(-2, 3, 0.5)], values_floats=g.floats(11))
    tensors = {"keys_tensor": [1, 2], "values_tensor": [0.1, 0.2], "default_tensor": [0.3]}
    g.ml_case("LabelEncoder", whole, **{k: numpy_helper.from_array(np.array(v)) for k, v in tensors.items()})
    g.check(tmp_path, SIZES)


def test_an_unknown_category_can_end_the_run(tmp_path):
    g = Classical()
    x = g.tensor("rows", 1, fill=lambda shape, _: np.arange(shape[0]).reshape(shape))
    g.ml_case("OneHotEncoder", x, cats_int64s=[0, 1, 2], zeros=0)
    g.assert_run_fails(g.check(tmp_path, [{"rows": 3}]), {"rows": 4}, "out of range")


def test_a_negative_feature_index_ends_the_run(tmp_path):
    g = Classical()
    indices = g.tensor("rows", fill=lambda shape, _: 2 - np.arange(shape[0], dtype=np.int64))
    g.ml_case("ArrayFeatureExtractor", g.tensor(2, 3), indices)
    g.assert_run_fails(g.check(tmp_path, [{"rows": 3}]), {"rows": 4}, "out of range")


def test_linear_models(tmp_path):
    g = Classical()
    x, ties = g.tensor("rows", 4), g.drawn([0, 0, 1, 1, 1, 1, np.nan], 2)
    for transform in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"):
        for count in (1, 3):
            model = {"coefficients": g.floats(4 * count), "intercepts": g.floats(count)}
            g.ml_case("LinearRegressor", x, targets=count, post_transform=transform, **model)
            labels = [7, -2, 5][: max(count, 2)]
            g.ml_case("LinearClassifier", x, classlabels_ints=labels, post_transform=transform, **model)
    for count in (3, 12):
        model = {"coefficients": [0.0, 1, 1, 0, 1, 1] * (count // 3), "intercepts": [0.0] * count}
        g.ml_case(
            "LinearClassifier", ties, classlabels_ints=range(count), post_transform="SOFTMAX_ZERO", **model
        )
    g.ml_case(
        "LinearRegressor", g.drawn([0.02, 0.3, 0.5, 0.9], 1), coefficients=[1.0], post_transform="PROBIT"
    )
    g.check(tmp_path, SIZES)


def machine(g, kernel, counts):
    pairs = len(counts) * (len(counts) - 1) // 2
    return {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": g.floats(4 * sum(counts)),
        "coefficients": g.floats(sum(counts) * (len(counts) - 1)),
        "rho": g.floats(pairs),
    }


@pytest.mark.parametrize(
    ("kernel", "counts"),
    [
        ("RBF", [3, 9, 1, 5]),
        pytest.param("POLY", [4, 3], marks=pytest.mark.long),
        pytest.param("SIGMOID", [2] * 10, marks=pytest.mark.long),
        pytest.param("LINEAR", [4, 0, 3], marks=pytest.mark.long),
    ],
)
def test_support_vector_machines(kernel, counts, tmp_path):
    g = Classical()
    x = g.drawn([*g.floats(60), np.nan])
    model = machine(g, kernel, counts) | {"vectors_per_class": counts}
    model["classlabels_ints"] = range(3, 3 + len(counts))
    pairs = len(model["rho"])
    g.ml_case("SVMClassifier", x, **model)
    g.ml_case("SVMClassifier", x, post_transform="LOGISTIC", **model)
    g.ml_case("SVMClassifier", x, prob_a=g.floats(pairs), prob_b=g.floats(pairs), **model)
    plain = {"kernel_params": [0.0] * 3, "rho": [0.2]}
    labels = model["classlabels_ints"]
    g.ml_case("SVMClassifier", x, coefficients=g.floats(4 * len(counts)), classlabels_ints=labels, **plain)
    g.ml_case("SVMRegressor", x, coefficients=g.floats(4), **plain)
    for one_class in (0, 1):
        g.ml_case("SVMRegressor", x, n_supports=7, one_class=one_class, **machine(g, kernel, [3, 4]))
    g.check(tmp_path, SIZES)


def test_distances_keep_their_digits_far_from_the_origin(tmp_path):
    g = Classical()
    x = g.drawn([1000.1, 1000.4, 999.7, 1000.2, -1000.3, np.inf], 2)
    model = {"kernel_type": "RBF", "kernel_params": [1.0, 0, 0], "rho": [0.0], "coefficients": [1.0, 2.0]}
    for second in (1001.0, -1000.0):
        g.ml_case("SVMRegressor", x, n_supports=2, support_vectors=[1000.0, 1000, second, 1000], **model)
    g.check(tmp_path, SIZES)


def test_tables_of_the_wrong_size_are_refused_with_their_node(tmp_path):
    g = Classical()
    x = g.tensor("rows", 4)
    g.ml_case("LinearRegressor", x, coefficients=g.floats(5))
    g.ml_case("Scaler", x, offset=g.floats(3), scale=g.floats(3))
    g.ml_case(
        "SVMClassifier", x, classlabels_ints=[0, 1], vectors_per_class=[2, 2], **machine(g, "RBF", [2, 3])
    )
    with pytest.raises(AssertionError) as failure:
        g.build(tmp_path)
    for text in (
        "(LinearRegressor): it has 5 coefficients for 1 scores of 4 features",
        "(Scaler): its offset has 3 values for 4 features",
        "(SVMClassifier): it has 5 coefficients for 4 vectors of 2 classes",
    ):
        assert text in str(failure.value)
