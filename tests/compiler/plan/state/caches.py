"""Decoders of one layer with the caches that exporters write, and ONNX Runtime carrying their states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from system.python.sessions import session_of

HEADS, SIZE, WORDS, WINDOW, ROOM = 2, 16, 11, 5, 9
WIDTH = HEADS * SIZE
PAIR = "present.*:past.*"


@dataclass
class Decoder:
    """Takes ids [batch, seq], and gives logits [batch, seq, WORDS]."""

    nodes: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def op(self, kind: str, *inputs: object, out: list[str] | None = None, **attributes: object) -> str:
        outputs = out or [f"{kind}_{len(self.nodes)}"]
        names = [each if isinstance(each, str) else self.constant(np.asarray(each)) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

    def input(self, name: str, shape: Sequence[int | str], dtype: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def state(self, name: str, *shape: int | str) -> str:
        after = ["total" if size == "past" else size for size in shape]
        self.outputs.append(helper.make_tensor_value_info(f"present.{name}", TensorProto.FLOAT, after))
        return self.input(f"past.{name}", shape)

    def heads(self, x: str, order: Sequence[int] = (0, 2, 1, 3)) -> str:
        return self.op("Transpose", self.op("Reshape", x, [0, 0, HEADS, SIZE]), perm=order)

    def attend(self, q: str, transposed_keys: str, values: str) -> str:
        """Causal, with the queries as the last rows."""
        scores = self.op("MatMul", self.heads(q), transposed_keys)
        shape = self.op("Shape", scores, start=2)
        past = self.op("Sub", self.op("Gather", shape, 1), self.op("Gather", shape, 0))
        lowest = self.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.float32([-1e30])))
        masked = self.op("Add", scores, self.op("Trilu", lowest, self.op("Add", past, 1)))
        mixed = self.op("MatMul", self.op("Softmax", masked), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=(0, 2, 1, 3)), [0, 0, WIDTH])

    def joined(self, name: str, shape: Sequence[int | str], new: str) -> str:
        axis = shape.index("past")
        return self.op("Concat", self.state(name, *shape), new, axis=axis, out=[f"present.{name}"])


USUAL = ("batch", HEADS, "past", SIZE)


def concat(d: Decoder, q: str, k: str, v: str) -> str:
    keys, values = d.joined("k", USUAL, d.heads(k)), d.joined("v", USUAL, d.heads(v))
    return d.attend(q, d.op("Transpose", keys, perm=(0, 1, 3, 2)), values)


def time_before_heads(d: Decoder, q: str, k: str, v: str) -> str:
    shape = ("batch", "past", HEADS, SIZE)
    keys, values = (d.joined(name, shape, d.heads(x, (0, 1, 2, 3))) for name, x in (("k", k), ("v", v)))
    return d.attend(
        q, d.op("Transpose", keys, perm=(0, 2, 3, 1)), d.op("Transpose", values, perm=(0, 2, 1, 3))
    )


def transposed_keys(d: Decoder, q: str, k: str, v: str) -> str:
    keys = d.joined("k", ("batch", HEADS, SIZE, "past"), d.heads(k, (0, 2, 3, 1)))
    return d.attend(q, keys, d.joined("v", USUAL, d.heads(v)))


def stacked(d: Decoder, q: str, k: str, v: str) -> str:
    """As in the first exports of GPT-2."""
    past = d.state("kv", 2, *USUAL)
    old_keys = d.op("Transpose", d.op("Gather", past, 0), perm=(0, 1, 3, 2))
    keys = d.op("Concat", old_keys, d.heads(k, (0, 2, 3, 1)), axis=3)
    values = d.op("Concat", d.op("Gather", past, 1), d.heads(v), axis=2)
    halves = (d.op("Unsqueeze", x, [0]) for x in (d.op("Transpose", keys, perm=(0, 1, 3, 2)), values))
    d.op("Concat", *halves, axis=0, out=["present.kv"])
    return d.attend(q, keys, values)


def merged_heads(d: Decoder, q: str, k: str, v: str) -> str:
    """Whole rows are cached, and split into heads afterwards."""
    keys, values = (d.joined(name, ("batch", "past", WIDTH), x) for name, x in (("k", k), ("v", v)))
    return d.attend(q, d.heads(keys, (0, 2, 3, 1)), d.heads(values))


def window(d: Decoder, q: str, k: str, v: str) -> str:
    whole = []
    for name, x in (("k", k), ("v", v)):
        whole.append(d.op("Concat", d.state(name, *USUAL), d.heads(x), axis=2))
        d.op("Slice", whole[-1], [-WINDOW], [2**62], [2], out=[f"present.{name}"])
    return d.attend(q, d.op("Transpose", whole[0], perm=(0, 1, 3, 2)), whole[1])


def newest_first(d: Decoder, q: str, k: str, v: str) -> str:
    keys = d.op("Concat", d.heads(k), d.state("k", *USUAL), axis=2, out=["present.k"])
    return d.attend(q, d.op("Transpose", keys, perm=(0, 1, 3, 2)), d.joined("v", USUAL, d.heads(v)))


def fused(kind: str, *between: str, **attributes: object) -> Callable:
    def layer(d: Decoder, q: str, k: str, v: str) -> str:
        pasts = d.state("k", *USUAL), d.state("v", *USUAL)
        return d.op(kind, q, k, v, *between, *pasts, out=["mixed", "present.k", "present.v"], **attributes)

    return layer


def grouped(d: Decoder, q: str, k: str, v: str) -> str:
    """As onnxruntime-genai writes it."""
    mask = d.input("mask", ["batch", "total"], TensorProto.INT64)
    last = d.op("Cast", d.op("Sub", d.op("ReduceSum", mask, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = d.op("Cast", d.op("Gather", d.op("Shape", mask), 1), to=TensorProto.INT32)
    angles = np.outer(np.arange(256), 0.5 ** np.arange(SIZE // 2)).astype(np.float32)
    return d.op(
        "GroupQueryAttention",
        *(q, k, v, d.state("k", *USUAL), d.state("v", *USUAL), last, total, np.cos(angles), np.sin(angles)),
        out=["mixed", "present.k", "present.v"],
        domain="com.microsoft",
        num_heads=HEADS,
        kv_num_heads=HEADS,
        do_rotary=1,
    )


def scattered(d: Decoder, q: str, k: str, v: str) -> str:
    """A cache of fixed size, whose length the caller keeps."""
    start, shape = d.input("start", ["batch"], TensorProto.INT64), ("batch", HEADS, ROOM, SIZE)
    keys, values = (
        d.op("TensorScatter", d.state(name, *shape), d.heads(x), start, out=[f"present.{name}"])
        for name, x in (("k", k), ("v", v))
    )
    return d.attend(q, d.op("Transpose", keys, perm=(0, 1, 3, 2)), values)


def scattered_and_then_gathered(d: Decoder, q: str, k: str, v: str) -> str:
    mixed = scattered(d, q, k, v)
    return d.op("Add", mixed, d.op("Gather", mixed, d.input("late", [1], TensorProto.INT64), axis=1))


# With whether each state is appended to in place.
LAYERS = {
    "concat": (concat, [True, True]),
    "time_before_heads": (time_before_heads, [True, True]),
    "transposed_keys": (transposed_keys, [True, True]),
    "stacked": (stacked, [True]),
    "merged_heads": (merged_heads, [True, True]),
    "attention": (fused("Attention", "", q_num_heads=HEADS, kv_num_heads=HEADS, is_causal=1), [True, True]),
    "multi_head": (
        fused("MultiHeadAttention", "", "", "", domain="com.microsoft", num_heads=HEADS, unidirectional=1),
        [True, True],
    ),
    "grouped": (grouped, [True, True]),
    "window": (window, [False, False]),
    "newest_first": (newest_first, [False, True]),
}


def decoder(layer: Callable, opset: int = 23) -> onnx.ModelProto:
    d = Decoder()
    table = d.constant(d.random.normal(0, 1, (WORDS, WIDTH)).astype(np.float32))
    x = d.op("Gather", table, d.input("ids", ["batch", "seq"], TensorProto.INT64))
    mixed = layer(d, *(d.op("MatMul", x, d.weights(WIDTH, WIDTH)) for _ in "qkv"))
    normal = d.op("LayerNormalization", d.op("Add", x, mixed), np.ones(WIDTH, np.float32))
    d.op("MatMul", normal, d.weights(WIDTH, WORDS), out=["logits"])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "seq", WORDS])
    graph = helper.make_graph(d.nodes, "decoder", d.inputs, [logits, *d.outputs], d.constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    )


class Oracle:
    """Passes each state back by hand."""

    def __init__(self, model: onnx.ModelProto, batch: int = 1) -> None:
        self.session, sizes = session_of(model), {"batch": batch, "past": 0}
        self.states = {
            port.name: np.zeros([sizes.get(size, size) for size in port.shape], np.float32)
            for port in self.session.get_inputs()
            if port.name.startswith("past.")
        }

    def run(self, feed: dict[str, np.ndarray]) -> np.ndarray:
        logits, *states = self.session.run(None, feed | self.states)
        self.states = dict(zip(self.states, states, strict=True))
        return logits
