"""Trains scikit-learn's models and converts them with skl2onnx's defaults, for `cache.fetch_from`.

The folder gets rows.npy, and for each model NAME.onnx and the library's own answers in NAME.npy.
"""

import sys
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

TRAINING, ROWS, NUMBERS, CATEGORIES = 1000, 10_000, 16, 4


def main(folder: Path) -> None:
    x, y = make_classification(
        TRAINING + ROWS, NUMBERS + CATEGORIES, n_informative=10, n_classes=3, random_state=0
    )
    x[:, NUMBERS:] = x[:, NUMBERS:].round().clip(-2, 2) + 2
    x[:, :NUMBERS][np.random.default_rng(0).random((len(x), NUMBERS)) < 0.03] = np.nan
    x, names = x.astype(np.float32), np.array(["low", "middle", "high"])[y]
    folder.mkdir()
    np.save(folder / "rows.npy", x[TRAINING:])
    for name, model, classes in (
        ("logistic", LogisticRegression(), names),
        ("svc", SVC(), y),
        ("svc_probabilities", SVC(probability=True, random_state=0), names),
        ("mlp", MLPClassifier(max_iter=50, random_state=0), names),
    ):
        numbers = ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), list(range(NUMBERS)))
        categories = ("categories", OneHotEncoder(), list(range(NUMBERS, NUMBERS + CATEGORIES)))
        pipeline = make_pipeline(ColumnTransformer([numbers, categories]), model)
        pipeline.fit(x[:TRAINING], classes[:TRAINING])
        (folder / f"{name}.onnx").write_bytes(to_onnx(pipeline, x[:1]).SerializeToString())
        np.save(folder / f"{name}.npy", pipeline.predict(x[TRAINING:]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
