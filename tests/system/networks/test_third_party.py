"""Trained models from other projects, which lie beside the repository, give their known outputs."""

import numpy as np
import onnx
import pytest

import zoo
from system.networks.builds import FASTEST_TARGET, build_case

FLOAT_MODELS = (
    "basic_pitch",
    "micro_kws_fp32",
    "mnist8",
    "silero_vad_16k",
    "super_resolution",
    "ultraface_rfb320",
)

pytestmark = pytest.mark.skipif(not zoo.THIRD_PARTY.is_dir(), reason="the third-party models are not here")


@pytest.mark.parametrize("name", FLOAT_MODELS)
@pytest.mark.long(but_one_in=2)
def test_float_models_match_their_expected_outputs(name, tmp_path):
    case = zoo.THIRD_PARTY / name
    build = build_case(case, FASTEST_TARGET, tmp_path)
    data_sets = range(len(list(case.glob("test_data_set_*"))))
    errors = [
        zoo.relative_error(build.run(zoo.read_inputs(case, i)), zoo.read_outputs(case, i)) for i in data_sets
    ]
    assert np.max(errors) <= 1e-3


def test_the_quantised_model_is_within_one_step(tmp_path):
    case = zoo.THIRD_PARTY / "micro_kws_qdq"
    graph = onnx.load(case / "model.onnx").graph
    (last,) = (node for node in graph.node if graph.output[0].name in node.output)
    (step,) = (
        onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == last.input[1]
    )
    (actual,), (expected,) = build_case(case, FASTEST_TARGET, tmp_path).run(), zoo.read_outputs(case)
    # In levels, as two neighbours rounded to float32 can lie a little more than `step` apart.
    levels = np.rint(actual / step)
    np.testing.assert_array_equal(actual, levels * step)
    np.testing.assert_allclose(levels, np.rint(expected / step), rtol=0, atol=1)
