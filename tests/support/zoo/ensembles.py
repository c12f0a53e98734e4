"""Trains ensembles of 500 trees and converts each with its own converter's default options.

It runs in the converters' environment. The folder gets rows.npy, and for each model NAME.onnx with the
library's own NAME.labels.npy and NAME.probabilities.npy.
"""

import sys
from pathlib import Path

import numpy as np
import onnxmltools
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

TREES, FEATURES, TRAINING_ROWS, TEST_ROWS = 500, 30, 4000, 10000


def main(folder: Path) -> None:
    rows, classes = make_classification(
        TRAINING_ROWS + TEST_ROWS, FEATURES, n_informative=15, flip_y=0.05, random_state=0
    )
    rows = rows.astype(np.float32)
    random = np.random.default_rng(0)
    rows[(random.random(rows.shape) < 0.1) & (random.random((len(rows), 1)) < 0.3)] = np.nan
    training, test = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
    types = [("rows", FloatTensorType([None, FEATURES]))]
    models = {
        "random_forest": (
            RandomForestClassifier(TREES, random_state=0),
            lambda model: skl2onnx.to_onnx(model, training[:1]),
        ),
        "imputed_forest": (
            make_pipeline(SimpleImputer(), RandomForestClassifier(TREES, max_samples=0.25, random_state=0)),
            lambda model: skl2onnx.to_onnx(model, training[:1]),
        ),
        "xgboost": (
            XGBClassifier(n_estimators=TREES, n_jobs=1),
            lambda model: onnxmltools.convert_xgboost(model, initial_types=types),
        ),
        "lightgbm": (
            LGBMClassifier(n_estimators=TREES, n_jobs=1, verbose=-1),
            lambda model: onnxmltools.convert_lightgbm(model, initial_types=types),
        ),
    }
    folder.mkdir()
    np.save(folder / "rows.npy", test)
    for name, (model, convert) in models.items():
        model.fit(training, classes[:TRAINING_ROWS])
        (folder / f"{name}.onnx").write_bytes(convert(model).SerializeToString())
        np.save(folder / f"{name}.labels.npy", model.predict(test))
        np.save(folder / f"{name}.probabilities.npy", model.predict_proba(test))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
