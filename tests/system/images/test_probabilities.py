"""`top_k` gives probabilities, whether the network ends in logits or makes them itself."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import command_support
from command_support import make_model, node, value
from system.images.image_support import describe, reference

PIXELS = np.array([[[3, 9, 0], [1, 4, 2]]], np.uint8)
CONSTANTS = {
    "one": np.float32(1),
    "two": np.float32(2),
    "forty": np.float32(40),
    "step": np.float32(1 / 256),
    "zero": np.uint8(0),
    "yes": np.bool_(1),
    "axis": np.int64([0]),
    "flat": np.int64([-1]),
    "shares": np.eye(6, dtype=np.float32)[::-1],
    "mix": np.eye(6, dtype=np.float32)[::-1] - np.float32(0.1),
}


def chain(text: str) -> list[onnx.NodeProto]:
    """Each step is an operator, its inputs and its output."""
    steps = [step.split() for step in text.split(",")]
    return [node(op, " ".join(inputs), output) for op, *inputs, output in steps]


def branch(op: str) -> onnx.GraphProto:
    return helper.make_graph([node(op, "z", op)], op, [], [value(op, None)])


OWN = {
    "softmax": chain("Softmax z y"),
    "sigmoid": chain("Sigmoid z y"),
    "wrapped": [
        *chain("Softmax z a, QuantizeLinear a step zero b, DequantizeLinear b step zero c, Squeeze c axis d"),
        node("Cast", "d", "e", to=TensorProto.DOUBLE),
        *chain("Reshape e flat f, Identity f y"),
    ],
    "decomposed": chain("ReduceMax z m, Sub z m a, Exp a e, ReduceSum e s, Div e s y"),
    "reciprocal": chain("Exp z e, ReduceSum e s, Reciprocal s r, Mul e r y"),
    "logistic": chain("Neg z a, Exp a e, Add e one s, Div one s y"),
    "exp of log": chain("LogSoftmax z a, Exp a y"),
    "branches": [node("If", "yes", "y", then_branch=branch("Softmax"), else_branch=branch("Sigmoid"))],
}
ENSEMBLE = chain("Softmax z a, Mul z two d, Softmax d b, Add a b s, Div s two y")
LOGITS = {
    "log softmax": chain("LogSoftmax z y"),
    "hidden sigmoid": chain("Sigmoid z a, MatMul a mix y"),
    "swish": chain("Sigmoid z a, Mul a z y"),
    "learnt temperature": chain("Exp one t, Mul t z y"),
    "far apart": chain("Mul z forty y"),
}


def network(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    constants = [numpy_helper.from_array(np.asarray(array), name) for name, array in CONSTANTS.items()]
    model = make_model(
        [node("Flatten", "x", "z"), *nodes], [value("x", (1, 1, 2, 3))], initializers=constants
    )
    if any(each.op_type == "Cast" for each in nodes):
        model.graph.output[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    return model


@pytest.mark.parametrize(
    ("nodes", "top_k", "is_logits"),
    [
        *(pytest.param(nodes, {"softmax": True}, False, id=name) for name, nodes in OWN.items()),
        *(pytest.param(nodes, {}, True, id=name) for name, nodes in LOGITS.items()),
        pytest.param(OWN["softmax"], {}, False, id="softmax by default"),
        pytest.param(ENSEMBLE, {}, False, id="ensemble"),
        pytest.param(chain("Softmax z a, MatMul a shares y"), {}, False, id="merged classes"),
        pytest.param(
            chain("Softmax z a, Transpose a t, MatMul t a m, MatMul a m y"), {}, False, id="experts"
        ),
        pytest.param(chain("Sigmoid z a, Mul a two y"), {"softmax": True}, True, id="bounded logits"),
    ],
)
@pytest.mark.long(but_one_in=2)
def test_softmax_is_applied_once(
    tmp_path: Path, nodes: list[onnx.NodeProto], top_k: dict[str, bool], *, is_logits: bool
) -> None:
    model = network(nodes)
    path = describe(tmp_path, model, {"divisor": 1, "top_k": {"count": 5} | top_k})
    flags = ("--no_codecs", "--target=generic", "--cflags=-O0")
    classes, scores = command_support.compute(path, [PIXELS], *flags)
    own = reference(model, np.float32(PIXELS[None])).ravel()
    np.testing.assert_array_equal(classes, np.argsort(-own, kind="stable")[:5])
    expected = np.exp(own - np.logaddexp.reduce(np.float64(own))) if is_logits else own
    np.testing.assert_allclose(scores, expected[classes], rtol=1e-5, atol=1e-30)


def test_the_softmax_of_one_score_is_refused(tmp_path: Path) -> None:
    path = describe(tmp_path, network(chain("ReduceSum z y")), {"top_k": {"count": 1}})
    assert "Softmax is always 1" in command_support.refusal(path)
