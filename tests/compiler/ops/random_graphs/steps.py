"""The steps that a random graph grows by. Each adds one operator, or a few that exporters write together."""

import numpy as np

from compiler.ops.random_graphs.growth import Growth, Value, require


def partner(g: Growth, x: Value) -> Value:
    """Something that broadcasts against x: another value of the graph if there is one, else a new tensor."""

    def fits(other: Value) -> bool:
        return all(a == b or 1 in (a, b) for a, b in zip(other.shape[::-1], x.shape[::-1], strict=False))

    if g.chance(0.5):
        return g.pick(fits)
    return g.fresh([size if g.chance(0.6) else 1 for size in x.shape[g.between(0, x.rank) :]])


def unary(g: Growth) -> None:
    op = g.one_of(
        "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Elu", "Softsign", "HardSigmoid", "Softplus", "Sin"
    )
    x = g.pick()
    require(x.rank > 0 or op != "Softsign")  # The reference fails on a scalar.
    g.op(op, x, rounds=op not in ("Relu", "Neg", "Abs"))


def binary(g: Growth) -> None:
    x = g.pick()
    operands = [x, partner(g, x)]
    g.op(g.one_of("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), *operands[:: g.one_of(1, -1)])


def safe_quotient(g: Growth) -> None:
    x = g.pick()
    divisor = g.op("Add", g.op("Abs", partner(g, x)), g.given(np.float32(1)))
    g.op("Div", x, g.op("Sqrt", divisor, rounds=True) if g.chance(0.5) else divisor, rounds=True)


def select(g: Growth) -> None:
    x = g.pick(lambda value: value.exact)
    other = partner(g, x)
    require(other.exact)
    mask = g.op(g.one_of("Less", "GreaterOrEqual", "Equal"), x, other)
    g.op("Where", g.op("Not", mask) if g.chance(0.3) else mask, g.pick(lambda v: v.shape == x.shape), other)


def through_integers(g: Growth) -> None:
    x = g.op("Cast", g.pick(lambda value: value.exact), to=g.one_of(5, 6, 7))
    g.op("Cast", g.op(g.one_of("Add", "Max", "Mod"), x, g.given(np.asarray(3, x.array.dtype))), to=1)


def through_float16(g: Growth) -> None:
    g.op("Cast", g.op("Cast", g.pick(lambda value: value.exact), to=10), to=1)


def transpose(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 1)
    g.op("Transpose", x, perm=g.random.permutation(x.rank).tolist())


def reshape(g: Growth) -> None:
    x = g.pick()
    shape, rest = [], x.array.size
    for _ in range(g.between(0, 3)):
        shape.append(g.one_of(*(size for size in range(1, rest + 1) if rest % size == 0)))
        rest //= shape[-1]
    g.op("Reshape", x, g.given([*shape, g.one_of(rest, -1)]))


def slice_(g: Growth) -> None:
    x = g.pick()
    axis, step = g.axis(x), g.one_of(1, 1, 2, 3, -1, -2)
    size = x.shape[axis]
    bounds = [g.between(0, size // 2), g.between(size // 2, size + 1)]
    g.op("Slice", x, *(g.given([number]) for number in (*bounds[:: np.sign(step)], axis, step)))


def split(g: Growth) -> None:
    x = g.pick()
    axis = g.axis(x)
    first = g.between(1, x.shape[axis])
    g.op_with_outputs("Split", 2, x, g.given([first, x.shape[axis] - first]), axis=axis)


def concat(g: Growth) -> None:
    x = g.pick()
    axis = g.axis(x)
    other = list(x.shape)
    other[axis] = g.between(1, 9)
    parts = [x, g.pick(lambda value: value.shape == x.shape), g.fresh(other)]
    g.op("Concat", *(parts[i] for i in g.random.permutation(g.between(2, 3))), axis=axis)


def pad(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 0)
    pads = [g.between(0, min(2, size - 1)) * g.between(0, 1) for size in x.shape * 2]
    g.op("Pad", x, g.given(pads), mode=g.one_of("constant", "constant", "edge", "reflect", "wrap"))


def repeat(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 0)
    if g.chance(0.5):
        g.op("Tile", x, g.given([g.one_of(1, 1, 2, 3) for _ in x.shape]))
    else:
        g.op(
            "Expand",
            x,
            g.given([g.between(1, 3), *(g.between(1, 5) if size == 1 else 1 for size in x.shape)]),
        )


def gather(g: Growth) -> None:
    x = g.pick()
    axis = g.axis(x)
    indices = g.random.integers(-x.shape[axis], x.shape[axis], g.one_of((), (3,), (9,), (2, 2)))
    g.op("Gather", x, g.given(indices, constant=g.chance(0.5)), axis=axis)


def scatter(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 1)  # The reference's "max" fails on a vector.
    indices = g.given(g.random.integers(0, x.shape[0], (3, 1)), constant=g.chance(0.5))
    g.op("ScatterND", x, indices, g.fresh([3, *x.shape[1:]]), reduction=g.one_of("add", "max"))


def reduce(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 0)
    op = g.one_of("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceLogSumExp")
    axes = g.random.permutation(x.rank)[: g.between(1, x.rank)]
    rounds = op in ("ReduceMean", "ReduceLogSumExp")
    result = g.op(op, x, g.given(axes), keepdims=int(g.chance(0.7)), rounds=rounds)
    if result.rank == x.rank and g.chance(0.6):
        g.op(g.one_of("Sub", "Mul"), x, result)


def rank_elements(g: Growth) -> None:
    x = g.pick(lambda value: value.exact)
    axis = g.axis(x)
    if g.chance(0.5):
        g.op(g.one_of("ArgMax", "ArgMin"), x, axis=axis, select_last_index=g.between(0, 1))
    else:
        g.op_with_outputs(
            "TopK", 2, x, g.given([g.between(1, x.shape[axis])]), axis=axis, largest=g.between(0, 1)
        )


def running_sum(g: Growth) -> None:
    x = g.pick()
    g.op("CumSum", x, g.given(g.axis(x)), exclusive=g.between(0, 1), reverse=g.between(0, 1))


def softmax(g: Growth) -> None:
    x = g.pick()
    g.op("Softmax", x, axis=-1 if x.rank and g.chance(0.5) else g.axis(x), rounds=True)


def layer_norm(g: Growth) -> None:
    x = g.pick()
    axis = g.axis(x)
    scale, bias = g.fresh(x.shape[axis:]), g.fresh(x.shape[axis:])
    g.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=0.25, rounds=True)


def matmul(g: Growth) -> None:
    x = g.pick(lambda value: value.rank > 0)
    batch = [size if g.chance(0.7) else 1 for size in x.shape[:-2]] if g.chance(0.5) else []
    if x.rank > 1 and g.chance(0.3):
        g.op("MatMul", g.fresh([*batch, *g.shape(1), x.shape[-2]]), x)
    else:
        g.op("MatMul", x, g.fresh([*batch, x.shape[-1], *g.shape(1)]))


def attention(g: Growth) -> None:
    queries = g.pick(lambda value: value.rank > 1)
    keys = g.pick(lambda value: value.shape == queries.shape)
    order = [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2]
    scores = g.op(
        "Mul", g.op("MatMul", queries, g.op("Transpose", keys, perm=order)), g.given(np.float32(0.125))
    )
    scores = g.op("Add", scores, partner(g, scores)) if g.chance(0.5) else scores
    require(scores.shape[-1] == keys.shape[-2] and scores.rank == keys.rank)
    g.op("MatMul", g.op("Softmax", scores, rounds=True), keys)


def conv(g: Growth) -> None:
    x = g.pick(lambda value: value.rank in (3, 4))
    channels, spatial = x.shape[1], x.shape[2:]
    groups = g.one_of(1, 1, channels, *(n for n in (2, 3) if channels % n == 0))
    filters = groups * (1 if groups == channels and g.chance(0.7) else g.one_of(1, 2, 3, 8, 9, 17))
    kernel, dilations = [g.between(1, 3) for _ in spatial], [g.one_of(1, 1, 2) for _ in spatial]
    pads = [g.between(0, 2) * g.between(0, 1) for _ in spatial * 2]
    for axis, size in enumerate(spatial):
        require(size + pads[axis] + pads[axis + len(spatial)] > (kernel[axis] - 1) * dilations[axis])
    operands = [g.fresh([filters, channels // groups, *kernel]), g.fresh([filters])][: g.between(1, 2)]
    strides = [g.one_of(1, 1, 2) for _ in spatial]
    result = g.op("Conv", x, *operands, group=groups, strides=strides, pads=pads, dilations=dilations)
    if g.chance(0.3):
        statistics = [g.fresh([filters], constant=True) for _ in range(3)]
        g.op("BatchNormalization", result, *statistics, g.given(np.full(filters, 2, np.float32)), rounds=True)


def conv_transpose(g: Growth) -> None:
    x = g.pick(lambda value: value.rank in (3, 4) and value.array.size < 600)
    kernel, strides = ([g.between(1, 3) for _ in x.shape[2:]] for _ in range(2))
    g.op("ConvTranspose", x, g.fresh([x.shape[1], g.between(1, 4), *kernel]), strides=strides)


def pool(g: Growth) -> None:
    x = g.pick(lambda value: value.rank == 4 and value.array.size < 1500)
    op, kernel = g.one_of("MaxPool", "AveragePool"), [g.between(1, min(3, size)) for size in x.shape[2:]]
    g.op(op, x, kernel_shape=kernel, strides=[g.between(1, 2) for _ in kernel], rounds=op == "AveragePool")


STEPS = (
    *(unary, binary, transpose, reshape, conv) * 3,
    *(slice_, concat, reduce, matmul) * 2,
    *(safe_quotient, select, through_integers, through_float16, split, pad, repeat, gather, scatter),
    *(rank_elements, running_sum, softmax, layer_norm, attention, conv_transpose, pool),
)
