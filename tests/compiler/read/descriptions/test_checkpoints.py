"""A checkpoint for an ONNX model whose exporter merged, folded or dropped weights."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

from command_support import X, compute, make_model, node, refusal, save, value
from compiler.read.descriptions.describing import generate

ONES, EYE = np.ones(4, np.float32), np.eye(4, dtype=np.float32)


def drawn(*shape):
    return np.random.default_rng(shape).integers(2, 9, shape).astype(np.float32)


def tensors(arrays):
    return [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def exported(folder, nodes, arrays, checkpoint, metadata=None):
    save_file(checkpoint, folder / "new.safetensors", metadata)
    model = make_model(nodes, initializers=tensors(arrays))
    return save(model, folder), "--weights_file", folder / "new.safetensors"


def test_every_holder_of_a_weight_takes_its_own(tmp_path):
    def network(holders, inner_holders, arrays, inner_arrays):
        inner = [*inner_holders, node("Mul", "x f.w", "fx"), node("Add", "fx g.w", "taken")]
        branches = {
            "then_branch": helper.make_graph(inner, "then", [], [value("taken")], tensors(inner_arrays)),
            "else_branch": helper.make_graph([node("Neg", "x", "other")], "else", [], [value("other")]),
        }
        nodes = [
            *holders,
            node("Identity", "h.w", "h.w/read"),
            *(node("Mul", f"x {name}", f"x{name}") for name in outer),
            node("ReduceMax", "x", "most", keepdims=0),
            node("Cast", "most", "flag", to=TensorProto.BOOL),
            node("If", "flag", "chosen", **branches),
            node("Concat", " ".join(f"x{name}" for name in outer) + " chosen", "y", axis=0),
        ]
        model = make_model(nodes, initializers=tensors(arrays))
        model.ir_version = 9
        return model

    outer = ["a.w", "b.w", "c.w", "d.w", "e.w", "h.w/read"]
    new = {f"{letter}.w": row for letter, row in zip("abcdefgh", drawn(8, 4), strict=True)}
    session = onnxruntime.InferenceSession(network([], [], new, {}).SerializeToString())
    holders = [
        node("Identity", "a.w", "b.w"),
        node("Identity", "b.w", "c.w"),
        node("Constant", "", "d.w", value=numpy_helper.from_array(ONES)),
        node("Constant", "", "e.w", value_floats=ONES.tolist()),
    ]
    merged = network(holders, [node("Identity", "a.w", "f.w")], {"a.w": ONES, "h.w": ONES}, {"g.w": ONES})
    save_file(new, tmp_path / "new.safetensors")
    (actual,) = compute(save(merged, tmp_path), [X], "--weights_file", tmp_path / "new.safetensors")
    np.testing.assert_array_equal(actual, session.run(None, {"x": X})[0])


MERGED = [node("Identity", "a.w", "b.w"), node("Mul", "x a.w", "t"), node("Add", "t b.w", "y")]
SHARED = [node("Mul", "x a.w", "t"), node("Add", "t a.w", "y")]
LINEAR = [node("MatMul", "x a.w", "y")]


def folded(array, op):
    constant = node("Constant", "", "val_1", value=numpy_helper.from_array(array))
    return [constant, node(op, "x val_1", "t"), node("Mul", "t a.w", "y")]


# The nodes, the exported a.w, what else the checkpoint has, and the cause.
STALE = {
    "alias": (MERGED, ONES, {}, "'b.w' is missing, and the export merged it with 'a.w'"),
    "one name": (SHARED, ONES, {"b.w": -ONES}, "several nodes read, such as 'a.w'"),
    "transposed": (folded(EYE, "MatMul"), ONES, {"b.w": -EYE}, "old values, such as 'val_1'"),
    "joined": (folded(EYE, "MatMul"), ONES, {"q.w": EYE[:2]}, "old values, such as 'val_1'"),
    "single number": (folded(ONES[:1], "Mul"), ONES, {"gain": X[:1]}, "old values, such as 'val_1'"),
    "normalisation": (LINEAR, EYE, {"bn.running_var": ONES}, "folded it into a weight such as 'a.w'"),
    "zero bias": ([node("Mul", "x a.w", "y")], ONES, {"a.bias": X}, "dropped it from the layer of 'a.w'"),
}


@pytest.mark.parametrize("kind", STALE)
def test_a_mix_of_old_and_new_weights_is_refused(tmp_path, kind):
    nodes, old, rest, cause = STALE[kind]
    message = refusal(*exported(tmp_path, nodes, {"a.w": old}, {"a.w": drawn(*old.shape)} | rest))
    assert all(phrase in message for phrase in (cause, *map(repr, rest)))


SPARE = {"aux.w": drawn(4, 3), "aux.bias": X, "a.num_batches_tracked": np.array(7), "loss": np.zeros(2)}


@pytest.mark.parametrize(
    ("nodes", "old", "rest", "metadata"),
    [(LINEAR, EYE, SPARE, None), (SHARED, ONES, {"b.w": drawn(4)}, None), (MERGED, ONES, {}, {"b.w": "a.w"})],
)
def test_tied_and_spare_tensors_are_no_obstacle(tmp_path, nodes, old, rest, metadata):
    new = {"a.w": drawn(*old.shape)}
    replaced = generate(*exported(tmp_path, nodes, {"a.w": old}, new | rest, metadata))
    fresh = generate(save(make_model(nodes, initializers=tensors(new)), tmp_path / "fresh"))
    assert replaced["weights_sha256"] == fresh["weights_sha256"]
