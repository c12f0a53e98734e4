"""Labels that are text, and whole pipelines from scikit-learn."""

import subprocess

import numpy as np
import pytest
from onnx import TensorProto

import command_support
import harness
from compiler.ops.ml.classical import Classical
from zoo.skipping import fetch_or_skip

NAMES = ['a "b" */ \\', "<script>??/", "naïve\n%s"]

CALLER = r"""
#include <stdio.h>
#include "net.h"
int main(void) {
    const char *const columns[] = net_OUTPUT_0_LABELS;
    for (int column = 0; column < net_OUTPUT_0_DIM_1; column++)
        printf("%s|%s|", columns[column], net_label(column));
    return net_label(net_LABEL_COUNT) != NULL;
}
"""


def classifier(g):
    model = {"coefficients": g.floats(12), "intercepts": g.floats(3), "classlabels_strings": NAMES}
    return g.ml("LinearClassifier", g.tensor("rows", 4), results=2, **model)


def test_text_becomes_indices_in_one_table(tmp_path):
    g = Classical()
    label, scores = classifier(g)
    g.ml_case("ZipMap", scores, classlabels_strings=NAMES)
    g.case("Cast", g.op("Identity", label), to=TensorProto.STRING)
    numbers = g.ml("CategoryMapper", label, cats_strings=NAMES[1:], cats_int64s=[1, 0], default_int64=2)[0]
    g.ml_case("ArrayFeatureExtractor", g.constant(np.array(["x", NAMES[0], "z"], object)), numbers)
    g.ml_case("CategoryMapper", numbers, cats_strings=["one"], cats_int64s=[1], default_string="other")
    g.ml_case("LabelEncoder", label, keys_strings=NAMES[:2], values_strings=["p", "q"])
    g.ml_case("OneHotEncoder", label, cats_strings=NAMES[::-1])
    program = g.build(tmp_path, sanitizers="")
    (chances, *texts, hot), (maps, *wanted, wanted_hot) = program.run(g.arrays), g.reference()
    ports = program.manifest["outputs"]
    assert ports[0]["column_labels"] == NAMES
    np.testing.assert_allclose(chances, [[row[name] for name in NAMES] for row in maps], 1e-4, 1e-5)
    np.testing.assert_array_equal(hot, wanted_hot, strict=True)
    for port, indices, expected in zip(ports[1:-1], texts, wanted, strict=True):
        np.testing.assert_array_equal(np.array(port["labels"], object)[indices], expected, strict=True)

    folder = program.folder
    np.save(folder / "x.npy", g.arrays[0])
    assert f"  1  {NAMES[1]}\n" in subprocess.check_output(
        [folder / "net", "-i", folder / "x.npy"], text=True
    )
    (folder / "caller.c").write_text(CALLER)
    subprocess.run(["gcc", "-std=c11", "caller.c", "net.c", "-lm", "-o", "caller"], cwd=folder, check=True)
    assert subprocess.check_output([folder / "caller"], text=True) == "".join(f"{n}|{n}|" for n in NAMES)


def test_computing_with_text_is_refused(tmp_path):
    g = Classical()
    g.case("Cast", classifier(g)[0], to=TensorProto.FLOAT, name="parse")
    error = command_support.refusal(command_support.save(g.model(), tmp_path), *g.flags())
    assert "node 'parse' (Cast) computes with text" in error


def test_an_input_of_strings_is_refused_with_a_remedy(tmp_path):
    g = Classical()
    g.ml_case("OneHotEncoder", g.input(np.array(["a"], object)), cats_strings=["a"])
    assert "number its categories" in command_support.refusal(command_support.save(g.model(), tmp_path))


@pytest.mark.long
@pytest.mark.parametrize("name", ["logistic", "svc", "svc_probabilities", "mlp"])
def test_a_pipeline_gives_the_labels_of_scikit_learn(name, tmp_path):
    case = fetch_or_skip(command_support.ROOT / "tests/support/zoo/pipelines.py", "converters")
    rows, wanted = np.load(case / "rows.npy"), np.load(case / f"{name}.npy")
    program = harness.build(case / f"{name}.onnx", tmp_path, flags=["--input_shape", "X:1~10000,20"])
    found, table = program.run([rows])[0], program.manifest["outputs"][0].get("labels")
    np.testing.assert_array_equal(np.array(table)[found] if table else found, wanted)
