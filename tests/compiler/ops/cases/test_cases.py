"""Small graphs of the kinds that compilers get wrong. INDEX.tsv says what each checks, and who agrees."""

import csv
from pathlib import Path

import numpy as np
import pytest

import harness
import zoo

FOLDER = Path(__file__).parent
NAMES = [
    row["name"] for row in csv.DictReader((FOLDER / "INDEX.tsv").read_text().splitlines(), delimiter="\t")
]


@pytest.mark.parametrize("name", NAMES)
def test_case(name, tmp_path):
    case = FOLDER / name
    flags = [*zoo.input_shape_flags(case), *([harness.PARTITIONING] if name.startswith("dynamic_") else [])]
    result = harness.run(case / "model.onnx", zoo.read_inputs(case), tmp_path, flags=flags)
    for actual, expected in zip(result.outputs, zoo.read_outputs(case), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_the_index_lists_every_case():
    assert sorted(NAMES) == sorted(model.parent.name for model in FOLDER.glob("*/model.onnx"))
