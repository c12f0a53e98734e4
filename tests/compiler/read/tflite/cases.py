"""Groups of TFLite operators. Each adds inputs and outputs of one type to a net, with random scales."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from tflite_files import Net, Tensor, draw

Sizes = Sequence[int]
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
STEPS = {"int8": 128, "uint8": 128, "int16": 32768, "float32": 1}


def grid(net: Net, dtype: str, reach: float = 4.0) -> tuple[float, int]:
    """A scale and a zero point for values up to about `reach`."""
    scale = float(np.float32(reach * net.random.uniform(0.7, 1.5) / STEPS[dtype]))
    middle = 128 if dtype == "uint8" else 0
    return scale, middle + int(net.random.integers(-60, 60)) if STEPS[dtype] == 128 else 0


def source(net: Net, dtype: str, *shape: int, reach: float = 4.0) -> Tensor:
    return net.input(shape, dtype, *grid(net, dtype, reach))


def parameters(
    net: Net, x: Tensor, shape: Sizes, axis: int = 0, by_channel: bool = True, depth: int | None = None
) -> tuple[Tensor, Tensor]:
    """Weights that keep the values' size, and a bias."""
    channels = shape[axis]
    size = 1.5 / np.sqrt(depth or np.prod(shape) / channels)
    if x.dtype == "float32":
        weights, bias = net.random.uniform(-size, size, shape), net.random.normal(size=channels)
        return net.constant(np.float32(weights)), net.constant(np.float32(bias))
    count = channels if by_channel and x.dtype != "uint8" else 1
    scales = np.float32(size / 127 * net.random.uniform(0.3, 1.5, count))
    if x.dtype == "uint8":
        weights = net.constant(
            net.random.integers(0, 256, shape, dtype=np.uint8), scales, grid(net, "uint8")[1]
        )
    else:
        weights = net.constant(net.random.integers(-127, 128, shape, dtype=np.int8), scales, axis=axis)
    bias = net.random.normal(size=channels) / (scales * x.scale)
    return weights, net.constant(bias.astype("int64" if x.dtype == "int16" else "int32"), scales * x.scale)


def windows(
    x: Tensor, kernel: Sizes, strides: Sizes, padding: int, dilations: Sizes = (1, 1)
) -> tuple[Sizes, dict[str, object]]:
    spans = [
        1 if padding == SAME else (taps - 1) * gap + 1 for taps, gap in zip(kernel, dilations, strict=True)
    ]
    counts = [
        (size - span) // step + 1 for size, span, step in zip(x.shape[1:3], spans, strides, strict=True)
    ]
    return (x.shape[0], *counts), {"padding": padding, "strideH": strides[0], "strideW": strides[1]}


def conv(
    net: Net,
    x: Tensor,
    filters: int,
    kernel: Sizes,
    strides: Sizes = (1, 1),
    padding: int = SAME,
    act: int = NONE,
    dilations: Sizes = (1, 1),
    groups: int | None = 1,
    reach: float = 6,
) -> Tensor:
    """It is depthwise where `groups` is None."""
    pixels, options = windows(x, kernel, strides, padding, dilations)
    options |= {
        "fusedActivationFunction": act,
        "dilationHFactor": dilations[0],
        "dilationWFactor": dilations[1],
    }
    options |= {"shape": (*pixels, filters), "grid": grid(net, x.dtype, reach)}
    if groups:
        operands = parameters(net, x, (filters, *kernel, x.shape[3] // groups))
        return net.op("CONV_2D", x, *operands, kind="Conv2D", **options)
    operands = parameters(net, x, (1, *kernel, filters), axis=3)
    options["depthMultiplier"] = filters // x.shape[3]
    return net.op("DEPTHWISE_CONV_2D", x, *operands, kind="DepthwiseConv2D", **options)


def dense(
    net: Net,
    x: Tensor,
    units: int,
    by_channel: bool = False,
    has_bias: bool = True,
    reach: float = 6,
    **options: object,
) -> Tensor:
    weights, bias = parameters(net, x, (units, x.shape[-1]), by_channel=by_channel)
    rows = x.shape[:-1] if options.get("keepNumDims") else (int(np.prod(x.shape[:-1])),)
    options |= {"shape": (*rows, units), "grid": grid(net, x.dtype, reach), "kind": "FullyConnected"}
    return net.op("FULLY_CONNECTED", x, weights, bias if has_bias else None, **options)


def pool(
    net: Net, op: str, x: Tensor, kernel: Sizes, strides: Sizes, padding: int, act: int = NONE
) -> Tensor:
    pixels, options = windows(x, kernel, strides, padding)
    options |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "fusedActivationFunction": act}
    return net.op(op + "_POOL_2D", x, shape=(*pixels, x.shape[3]), kind="Pool2D", **options)


def softmax(net: Net, x: Tensor, dtype: str = "", beta: float = 1.0) -> Tensor:
    dtype = dtype or x.dtype
    steps = (
        (2**-15, 0) if x.dtype == "int16" else (0.5 / STEPS[dtype], 0 if dtype == "uint8" else -STEPS[dtype])
    )
    return net.op("SOFTMAX", x, dtype=dtype, grid=steps, kind="Softmax", beta=beta)


def reshape(net: Net, x: Tensor, *shape: int) -> Tensor:
    return net.op("RESHAPE", x, net.integers(shape), shape=shape)


def arguments(net: Net, *tensors: Tensor) -> list[Tensor]:
    """Starts a subgraph that takes their like."""
    net.subgraph()
    own = [net.tensor(each.shape, each.dtype, each.scale, each.zero) for each in tensors]
    net.graph.inputs = [each.index for each in own]
    return own


def less(net: Net, a: Tensor, b: Tensor) -> Tensor:
    return net.op("LESS", a, b, dtype="bool", grid=(None, 0))


def network(net: Net, dtype: str) -> None:
    """The layers of MLPerf Tiny's models."""
    x = conv(net, source(net, dtype, 1, 13, 10, 3), 12, (4, 3), (2, 2), act=RELU)
    y = conv(net, conv(net, x, 12, (3, 3), act=RELU6, groups=None), 12, (1, 1))
    x = net.op("ADD", x, y, grid=grid(net, dtype, 8), kind="Add", fusedActivationFunction=RELU)
    scores = dense(net, reshape(net, pool(net, "AVERAGE", x, (7, 5), (7, 5), VALID), 1, 12), 10)
    net.output(x, scores, softmax(net, scores))


def layers(net: Net, dtype: str) -> None:
    x = source(net, dtype, 2, 7, 6, 4)
    net.output(
        conv(net, x, 5, (3, 2), padding=VALID, act=RELU_N1_TO_1, dilations=(2, 3)),
        conv(net, x, 6, (2, 3), (1, 2), groups=2),
        conv(net, x, 12, (3, 2), (2, 1), groups=None),
        dense(net, x, 9, by_channel=True, keepNumDims=True, fusedActivationFunction=RELU),
        dense(net, x, 3, has_bias=False),
        pool(net, "AVERAGE", x, (3, 4), (2, 1), SAME, RELU),
        pool(net, "MAX", x, (2, 3), (2, 2), SAME, RELU6),
        pool(net, "MAX", x, (2, 2), (2, 2), VALID),
    )
    tiny = net.input((16, 1), dtype, *grid(net, dtype))
    net.output(dense(net, tiny, 4, reach=0.02))  # a factor above 1


def transposed(net: Net, dtype: str) -> None:
    x = source(net, dtype, 1, 4, 5, 3)
    for kernel, stride, padding, sizes in (
        (3, 2, SAME, (8, 10)),
        (2, 2, VALID, (8, 10)),
        (4, 3, VALID, (13, 16)),
    ):
        weights, bias = parameters(net, x, (5, kernel, kernel, 3), depth=6)
        shape = (1, *sizes, 5)
        options = {
            "padding": padding,
            "strideH": stride,
            "strideW": stride,
            "fusedActivationFunction": stride % 2,
        }
        options |= {"shape": shape, "dtype": dtype, "grid": grid(net, dtype, 6), "kind": "TransposeConv"}
        net.output(net.op("TRANSPOSE_CONV", net.integers(shape), weights, x, bias, **options))


def arithmetic(net: Net, dtype: str) -> None:
    x, y, row = source(net, dtype, 2, 5, 19), source(net, dtype, 2, 5, 19, reach=2), source(net, dtype, 19)
    for op, kind in (("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")):
        net.output(net.op(op, x, y, grid=grid(net, dtype, 6), kind=kind, fusedActivationFunction=RELU6))
        net.output(net.op(op, y, row, grid=grid(net, dtype, 6), kind=kind))
    net.output(net.op("SQUARED_DIFFERENCE", x, y, grid=grid(net, dtype, 30)))
    other = net.input(x.shape, dtype, x.scale, x.zero)
    net.output(net.op("MAXIMUM", x, other), net.op("MINIMUM", x, other))
    if dtype != "int16":
        slopes = net.constant(draw(net.random, (19,), dtype), *grid(net, dtype, 1))
        net.output(net.op("PRELU", x, slopes, grid=grid(net, dtype)))
    options = {"shape": (2, 5, 5), "grid": grid(net, dtype, 30), "kind": "BatchMatMul", "adjY": True}
    net.output(net.op("BATCH_MATMUL", x, y, **options))
    if dtype == "int8":
        for op in ("GREATER", "LESS_EQUAL", "EQUAL"):
            test = net.op(op, x, y, dtype="bool", grid=(None, 0))
            net.output(net.op("SELECT_V2", test, x, other, dtype=dtype, grid=(x.scale, x.zero)))
        divisors = net.random.choice([-1, 1], 19) * net.random.integers(1, 128, 19)
        divisor = net.constant(divisors.astype(dtype), grid(net, dtype)[0])
        net.output(net.op("DIV", x, divisor, grid=grid(net, dtype, 1), kind="Div"))


def activations(net: Net, dtype: str) -> None:
    steps = STEPS[dtype]
    for reach in (2, 14):
        x = source(net, dtype, 3, 171, reach=reach)
        net.output(
            net.op("LOGISTIC", x, grid=(1 / 256, -128) if dtype == "int8" else (1 / steps, 0)),
            net.op("TANH", x, grid=(1 / steps, 0)),
            net.op("RELU", x, grid=grid(net, dtype, reach)),
            net.op("RELU6", x),
            net.op("LEAKY_RELU", x, grid=grid(net, dtype, reach), kind="LeakyRelu", alpha=0.3),
            net.op("ABS", x, grid=grid(net, dtype, reach)),
        )
        if dtype != "int16":
            net.output(*(net.op(op, x, grid=grid(net, dtype, reach)) for op in ("HARD_SWISH", "ELU")))
    if dtype == "int8":
        net.output(
            net.op("RSQRT", net.input((300,), dtype, 0.02, -128), grid=(grid(net, dtype, 1.5)[0], -128))
        )
    elif dtype == "int16":
        size = net.op("ABS", source(net, dtype, 3000))
        net.output(net.op("RSQRT", size, grid=grid(net, dtype, 3)))


def reductions(net: Net, dtype: str) -> None:
    x = source(net, dtype, 2, 5, 7, 9)
    for op, axes, shape, reach in (
        ("MEAN", (1, 2), (2, 9), 2),
        ("MEAN", (-1,), (2, 5, 7, 1), 3),
        ("SUM", (0, 2), (5, 9), 40),
        ("REDUCE_MAX", (1, 2), (2, 9), None),
        ("REDUCE_MIN", (3,), (2, 5, 7, 1), None),
    ):
        options = {"grid": reach and grid(net, dtype, reach), "kind": "Reducer", "keepDims": len(shape) == 4}
        if reach or dtype != "int16":
            net.output(net.op(op, x, net.integers(axes), shape=shape, **options))
    rows = source(net, dtype, 3, 100, reach=20)
    net.output(softmax(net, x, beta=0.7), softmax(net, rows))
    if dtype == "int8":
        net.output(softmax(net, x, "int16"))
        net.output(*(net.op("LOG_SOFTMAX", each, grid=(1 / 16, 127)) for each in (x, rows)))
    if dtype != "int16":
        net.output(
            *(net.op("L2_NORMALIZATION", each, grid=(1 / 128, 0), kind="L2Norm") for each in (x, rows))
        )
        for op, kind in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
            options = {"dtype": "int32", "grid": (None, 0), "kind": kind, "outputType": 2}
            net.output(net.op(op, x, net.integers([2]), shape=(2, 5, 9), **options))


def movement(net: Net, dtype: str) -> None:
    given = source(net, dtype, 2, 4, 6, 8)
    x, ints = net.op("RELU6", given), net.integers
    pads, value = ints([[0, 0], [1, 2], [3, 0], [0, 1]]), net.constant(np.full(1, 5, dtype), x.scale, x.zero)
    masks = {"kind": "StridedSlice", "beginMask": 2, "endMask": 12, "shrinkAxisMask": 1}
    # TFLite Micro would pad levels with a value that it never sets.
    whole, borders = (
        (x, [[1, 1], [0, 3]]) if dtype == "float32" else (source(net, dtype, 2, 6, 9, 8), [[0, 0]] * 2)
    )
    net.output(
        net.op("PAD", x, pads, shape=(2, 7, 9, 9)),
        net.op("PADV2", given, pads, value, shape=(2, 7, 9, 9)),
        net.op("CONCATENATION", x, given, x, shape=(2, 4, 18, 8), kind="Concatenation", axis=-2),
        net.op("PACK", x, given, shape=(2, 2, 4, 6, 8), kind="Pack", valuesCount=2, axis=1),
        reshape(net, net.op("TRANSPOSE", x, ints([0, 3, 1, 2]), shape=(2, 8, 4, 6)), 16, 24),
        net.op("SLICE", x, ints([1, 0, 2, 3]), ints([1, -1, 3, 4]), shape=(1, 4, 3, 4)),
        net.op(
            "STRIDED_SLICE",
            x,
            ints([-1, 9, 1, -2]),
            ints([0, 3, 0, 0]),
            ints([1, 1, 2, -3]),
            shape=(3, 3, 3),
            **masks,
        ),
        net.op(
            "SQUEEZE",
            net.op("EXPAND_DIMS", x, ints([-2]), shape=(2, 4, 6, 1, 8)),
            shape=x.shape,
            kind="Squeeze",
        ),
        net.op("REVERSE_V2", x, ints([2])),
    )
    for op, inputs, shapes, kind, options in (
        ("SPLIT", (ints(3), x), [(2, 4, 6, 4)] * 2, "Split", {"numSplits": 2}),
        ("SPLIT_V", (x, ints([1, 3]), ints(1)), [(2, 1, 6, 8), (2, 3, 6, 8)], "SplitV", {"numSplits": 2}),
        ("UNPACK", (x,), [(4, 6, 8)] * 2, "Unpack", {"num": 2}),
    ):
        parts = [net.tensor(shape, dtype, x.scale, x.zero) for shape in shapes]
        net.node(op, inputs, parts, kind, **options)
        net.output(*parts)
    if dtype != "int16":
        blocks = net.op("SPACE_TO_BATCH_ND", whole, ints([2, 3]), ints(borders), shape=(12, 3, 3, 8))
        net.output(
            blocks,
            net.op("BATCH_TO_SPACE_ND", blocks, ints([2, 3]), ints([[1, 0], [2, 1]]), shape=(2, 5, 6, 8)),
            net.op("GATHER", x, ints([5, 0, 5]), shape=(2, 4, 3, 8), kind="Gather", axis=2),
            net.op("DEPTH_TO_SPACE", x, shape=(2, 8, 12, 2), kind="DepthToSpace", blockSize=2),
            net.op("SPACE_TO_DEPTH", x, shape=(2, 2, 3, 32), kind="SpaceToDepth", blockSize=2),
            net.op("BROADCAST_TO", x, ints([2, *x.shape]), shape=(2, *x.shape)),
            *(
                net.op("MIRROR_PAD", x, pads, shape=(2, 7, 9, 9), kind="MirrorPad", mode=mode)
                for mode in (0, 1)
            ),
        )


def resizing(net: Net, dtype: str) -> None:
    x = source(net, dtype, 1, 5, 7, 3)
    for op, kind in (
        ("RESIZE_BILINEAR", "ResizeBilinear"),
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
    ):
        for size, options in (
            ((10, 14), {}),
            ((9, 4), {"alignCorners": True}),
            ((13, 3), {"halfPixelCenters": True}),
        ):
            net.output(net.op(op, x, net.integers(size), shape=(1, *size, 3), kind=kind, **options))


def conversions(net: Net, dtype: str) -> None:
    x, real = source(net, dtype, 150), net.input((150,), "float32")
    ties = net.constant(np.arange(-75, 75, dtype=np.float32) / 8)
    net.output(
        net.op("QUANTIZE", real, dtype=dtype, grid=grid(net, dtype)),
        net.op("QUANTIZE", ties, dtype=dtype, grid=(0.25, 0)),
        net.op("DEQUANTIZE", x, dtype="float32"),
        *(net.op("QUANTIZE", x, dtype=to, grid=grid(net, to)) for to in ("int8", "int16")),
        net.op("QUANTIZE", x, dtype="int32", grid=(1e-5, 0)),
    )
    if dtype == "int8":
        pixels = net.op("QUANTIZE", net.input((150,), "uint8", 1 / 255), dtype=dtype, grid=(1 / 255, -128))
        net.output(pixels, net.op("QUANTIZE", x, dtype="uint8", grid=(x.scale, x.zero + 128)))


def only_floats(net: Net, dtype: str) -> None:
    x, y, ints = source(net, dtype, 3, 7), source(net, dtype, 3, 7), net.integers
    half = net.op("DEQUANTIZE", net.constant(draw(net.random, (3, 7), "float16")), dtype=dtype)
    size = net.op("ADD", net.op("SQUARE", x), net.constant(np.ones(1, dtype)), kind="Add")
    shape = net.op("SHAPE", x, shape=(2,), dtype="int32", grid=(None, 0), kind="Shape", outType=2)
    net.output(
        *(net.op(op, x) for op in ("CEIL", "COS", "EXP", "FLOOR", "NEG", "ROUND", "SIN", "RELU_N1_TO_1")),
        *(net.op(op, x) for op in ("LOG_SOFTMAX", "ZEROS_LIKE")),
        *(net.op(op, size) for op in ("LOG", "SQRT", "RSQRT")),
        *(net.op("GELU", x, kind="Gelu", approximate=each) for each in (False, True)),
        net.op("DIV", half, size, kind="Div"),
        net.op("CAST", x, dtype="int32", grid=(None, 0)),
        reshape(net, net.op("REDUCE_MAX", x, ints([0, 1]), shape=(1, 1), kind="Reducer", keepDims=True)),
        net.op("TILE", x, ints([2, 3]), shape=(6, 21)),
        net.op("REDUCE_PROD", x, ints([0]), shape=(7,), kind="Reducer"),
        net.op("FILL", shape, net.constant(np.array(3, dtype)), shape=x.shape, dtype=dtype),
        net.op(
            "STRIDED_SLICE",
            x,
            ints([0, 0, 2]),
            ints([0, 0, 5]),
            ints([1, 1, 1]),
            shape=(3, 1, 3),
            kind="StridedSlice",
            ellipsisMask=1,
            newAxisMask=2,
        ),
    )
    for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        test = net.op(op, net.op("ROUND", x), net.op("ROUND", y), dtype="bool", grid=(None, 0))
        net.output(net.op("SELECT" if "_" in op else "SELECT_V2", test, x, y, dtype=dtype))


def indexing(net: Net, dtype: str) -> None:
    x, y, ints = source(net, dtype, 4, 7), source(net, dtype, 4, 7), net.integers
    whole = {"dtype": "int32", "grid": (None, 0)}
    truth = {"dtype": "bool", "grid": (None, 0)}
    counts = net.op("CAST", x, **whole)
    steps = net.op("RANGE", ints(-7), ints(7), ints(2), shape=(7,))
    places = net.op("FLOOR_MOD", net.op("REDUCE_MAX", counts, ints([1]), shape=(4,), kind="Reducer"), ints(4))
    less, same = net.op("LESS", x, y, **truth), net.op("LESS", counts, steps, **truth)
    tests = [net.op(op, less, net.op("LOGICAL_NOT", same)) for op in ("LOGICAL_AND", "LOGICAL_OR")]
    for op, test in zip(("REDUCE_ANY", "REDUCE_ALL"), tests, strict=True):
        tests = [*tests, net.op(op, test, ints([0]), shape=(7,), kind="Reducer")]
    one, none = (net.constant(np.array(value, dtype)) for value in (2, -1))
    start = net.op("SLICE", places, ints([0]), ints([2]), shape=(2,))
    patch = net.op("SLICE", y, ints([0, 0]), ints([2, 5]), shape=(2, 5))
    volume, filters = (
        source(net, dtype, 1, 4, 5, 6, 2),
        net.constant(draw(net.random, (2, 3, 2, 2, 3), dtype)),
    )
    window = {"strideD": 1, "strideH": 2, "strideW": 3, "fusedActivationFunction": RELU}
    net.output(
        *(net.op("SELECT_V2", test, x, y, shape=x.shape, dtype=dtype) for test in tests),
        *(net.op(op, *pair) for op in ("FLOOR_DIV", "FLOOR_MOD") for pair in ((counts, steps), (x, one))),
        *(net.op(op, x) for op in ("SIGN", "RELU_0_TO_1")),
        net.op("POW", x, one),
        net.op("ADD_N", x, y, x),
        net.op("CUMSUM", x, ints(-1), kind="Cumsum", exclusive=True, reverse=True),
        net.op("ONE_HOT", counts, ints(3), one, none, shape=(4, 3, 7), dtype=dtype, kind="OneHot", axis=1),
        net.op("GATHER_ND", x, reshape(net, places, 2, 2), shape=(2,)),
        net.op("EMBEDDING_LOOKUP", places, y, shape=(4, 7), dtype=dtype),
        net.op("DYNAMIC_UPDATE_SLICE", x, patch, start),
        net.op("BROADCAST_TO", x, net.op("BROADCAST_ARGS", ints([2, 1, 7]), ints([4, 1])), shape=(2, 4, 7)),
        net.op("CONV_3D", volume, filters, None, shape=(1, 4, 3, 2, 3), kind="Conv3D", **window),
    )


def curves(net: Net, dtype: str) -> None:
    """TFLite Micro has these only for floats."""
    x, size = source(net, dtype, 2, 171), net.input((2, 171), dtype, 0.03, -128)
    net.output(
        *(net.op("GELU", x, grid=grid(net, dtype), kind="Gelu", approximate=each) for each in (False, True)),
        *(net.op(op, x, grid=grid(net, dtype, 1.5)) for op in ("RELU_N1_TO_1", "RELU_0_TO_1")),
        net.op("EXP", x, grid=(0.1, -128)),
        net.op("LOG", size, grid=grid(net, dtype)),
    )


def unsigned(net: Net, dtype: str) -> None:
    """As TensorFlow 1 wrote them. TFLite Micro has dropped these."""
    layers(net, dtype)
    x, y = source(net, dtype, 2, 5, 19), source(net, dtype, 19)
    net.output(
        *(net.op(op, x, y, grid=grid(net, dtype, 6), kind=op.title()) for op in ("ADD", "SUB", "MUL")),
        *(net.op(op, x, grid=grid(net, dtype)) for op in ("RELU", "RELU_N1_TO_1")),
        net.op("LOGISTIC", x, grid=(1 / 256, 0)),
        net.op("TANH", x, grid=(1 / 128, 128)),
        net.op("MEAN", x, net.integers([1]), shape=(2, 19), grid=grid(net, dtype, 3), kind="Reducer"),
        softmax(net, x),
    )


def ties(net: Net, dtype: str) -> None:
    """Factors within a rounding of 3/4, so that results show in which precision each one was worked out."""
    for _ in range(3):
        x, scale = source(net, dtype, 1, 64, 1, 1), grid(net, dtype)[0]
        one, bias = (
            net.constant(np.ones((1, 1, 1, 1), dtype), scale),
            net.constant(np.zeros(1, "int32"), x.scale * scale),
        )
        column = net.constant(np.ones((1, 1), dtype), scale)
        same, product = (x.scale / 0.75, x.zero), (x.scale * scale / 0.75, x.zero)
        net.output(
            net.op("FULLY_CONNECTED", x, column, bias, shape=(64, 1), grid=product, kind="FullyConnected"),
            net.op("CONV_2D", x, one, bias, grid=product, kind="Conv2D", strideH=1, strideW=1),
            net.op("BATCH_MATMUL", x, column, grid=product, kind="BatchMatMul"),
            net.op("MUL", x, one, grid=product, kind="Mul"),
            net.op("DIV", x, one, grid=(x.scale / scale / 0.75, x.zero), kind="Div"),
            net.op("LEAKY_RELU", x, grid=product, kind="LeakyRelu", alpha=scale),
            *(net.op(op, x, grid=same) for op in ("RELU", "QUANTIZE")),
        )
    # This one's factor has only 15 bits, and lies halfway between two such.
    net.output(net.op("HARD_SWISH", net.input((256,), dtype, 0.03910885, -100), grid=(0.05195171, -100)))


def sound(net: Net, dtype: str) -> None:
    """The steps of the preprocessor of TFLite Micro's speech example."""
    ints, channels, bins = net.integers, 40, 257

    def words(values: object) -> Tensor:
        return net.constant(np.array(values).astype(dtype))

    hann = 4096 * (1 - np.cos(2 * np.pi * (np.arange(480) + 0.5) / 480)) / 2
    loud = net.op("SignalWindow", net.input((1, 480), dtype), words(hann), shift=12)
    # One gain for each run, so that the scaling and the noise's estimate have work to do.
    gain = net.op("MAXIMUM", net.input((1,), dtype), words([0]))
    window = reshape(net, net.op("SignalWindow", reshape(net, loud, 480, 1), gain, shift=16), 480)
    scaled, shift = net.tensor((480,), dtype), net.tensor((), "int32")
    net.node("SignalFftAutoScale", [window], [scaled, shift])
    spectrum = net.op("SignalRfft", scaled, shape=(2 * bins,), T=7, fft_length=512)
    energy = net.op("SignalEnergy", spectrum, shape=(bins,), dtype="uint32", start_index=5, end_index=241)
    inside = net.op("CAST", energy, dtype="int32")
    inside = net.op(
        "STRIDED_SLICE", inside, ints([5]), ints([241]), ints([1]), shape=(236,), kind="StridedSlice"
    )
    energy = net.op(
        "CONCATENATION", ints([0] * 5), inside, ints([0] * 16), shape=(bins,), kind="Concatenation"
    )
    widths, firsts = 4 * net.random.integers(1, 5, channels + 1), np.linspace(4, 236, channels + 1)
    weights = net.random.integers(0, 4096, widths.sum())
    tables = map(words, (weights, 4096 - weights, firsts, widths.cumsum() - widths, widths))
    energy = net.op("CAST", energy, dtype="uint32")
    bands = net.op(
        "SignalFilterBank", energy, *tables, shape=(channels,), dtype="uint64", num_channels=channels
    )
    roots = net.op("SignalFilterBankSquareRoot", bands, shift, dtype="uint32")
    options = {"smoothing": 409, "one_minus_smoothing": 15975, "alternate_smoothing": 983}
    options |= {"alternate_one_minus_smoothing": 15401, "smoothing_bits": 10, "min_signal_remaining": 819}
    for clamping in (True, False):
        clean, noise = (net.tensor((channels,), "uint32") for _ in range(2))
        more = {"num_channels": channels, "spectral_subtraction_bits": 14, "clamping": clamping}
        net.node("SignalFilterBankSpectralSubtraction", [roots], [clean, noise], **options, **more)
        net.output(*(net.op("CAST", each, dtype="int32") for each in (clean, noise)))
    even = net.op("SignalPCAN", clean, noise, words(net.random.integers(0, 300, 125)), snr_shift=6)
    level = net.op("SignalFilterBankLog", even, dtype=dtype, output_scale=64, input_correction_bits=3)
    feature = net.op("MUL", net.op("CAST", level, dtype="int32"), ints(256), kind="Mul")
    feature = net.op("DIV", net.op("ADD", feature, ints(333), kind="Add"), ints(666), kind="Div")
    feature = net.op("MINIMUM", net.op("ADD", feature, ints(-128), kind="Add"), ints(127))
    net.output(spectrum, level, net.op("CAST", net.op("MAXIMUM", feature, ints(-128)), dtype="int8"))
    net.output(net.op("SignalRfft", net.input((2, 13), dtype), shape=(2, 18), T=7, fft_length=16))


def listing(net: Net, dtype: str, turns: int = 5) -> None:
    """A loop that collects its rows, as Keras's GRU does with `return_sequences`."""
    main, rows, ints = net.graph, source(net, dtype, turns, 1, 3), net.integers
    carried = (ints(0), net.constant(np.zeros(rows.shape, dtype)), rows)
    results = [net.tensor(each.shape, each.dtype) for each in carried]
    net.node("WHILE", carried, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    net.output(results[1])
    net.output(less(net, arguments(net, *carried)[0], ints(turns)))
    turn, done, steps = arguments(net, *carried)
    after = net.op("ADD", turn, ints(1), kind="Add")

    def headed(head: Tensor, rest: int) -> Tensor:
        return net.op(
            "CONCATENATION", reshape(net, head, 1), ints([rest] * 2), shape=(3,), kind="Concatenation"
        )

    row = reshape(net, net.op("TANH", net.op("GATHER", steps, turn, shape=(1, 3), kind="Gather")), 1, 1, 3)
    pieces = [
        net.op("SLICE", done, *span, shape=(1, 1, 1))
        for span in ((ints([0] * 3), headed(turn, -1)), (headed(after, 0), ints([-1] * 3)))
    ]
    for piece in pieces:
        net.graph.tensors[piece.index].shapeSignature = [-1] * 3
    done = net.op("CONCATENATION", pieces[0], row, pieces[1], shape=rows.shape, kind="Concatenation")
    net.output(after, done, steps)
    net.graph = main


def lstm(net: Net, dtype: str) -> None:
    for shape, is_time_major, clip, cell_scale in (
        ((2, 5, 6), False, 10.0, 2**-11),
        ((3, 1, 7), True, 0.0, 2**-13),
    ):
        x, units = source(net, dtype, *shape), 9
        state_shape = (shape[is_time_major], units)
        hidden = net.tensor(state_shape, dtype, *grid(net, dtype, 1), isVariable=True)
        cell = net.tensor(state_shape, dtype if dtype == "float32" else "int16", cell_scale, isVariable=True)
        forward, biases = zip(
            *(parameters(net, x, (units, shape[2]), by_channel=False) for _ in range(4)), strict=True
        )
        recurrent = [parameters(net, hidden, (units, units), by_channel=False)[0] for _ in range(4)]
        inputs = (x, *forward, *recurrent, None, None, None, *biases, None, None, hidden, cell, *[None] * 4)
        options = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": is_time_major}
        options |= {"shape": (*shape[:2], units), "grid": (hidden.scale, hidden.zero)}
        net.output(
            net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, kind="UnidirectionalSequenceLSTM", **options)
        )


def svdf(net: Net, dtype: str) -> None:
    for held, rank in ((dtype, 2), ("int16" if dtype == "int8" else dtype, 1)):
        x, filters, memory = source(net, dtype, 2, 11), 6, 4
        state = net.tensor((2, filters * memory), held, *grid(net, held, 8), isVariable=True)
        features = parameters(net, x, (filters, 11), by_channel=False)[0]
        taps = draw(net.random, (filters, memory), held) // (8 if held == "int16" else 1)
        taps = net.constant(taps, grid(net, held, 1)[0])
        bias = draw(net.random, (filters // rank,), dtype).astype(dtype if dtype == "float32" else "int32")
        bias = net.constant(bias, state.scale * taps.scale)
        options = {
            "shape": (2, filters // rank),
            "grid": grid(net, dtype, 3),
            "fusedActivationFunction": RELU,
        }
        net.output(net.op("SVDF", x, features, taps, bias, state, kind="SVDF", rank=rank, **options))


def variables(net: Net, dtype: str) -> None:
    """Delay lines, as in a streaming layer. One starts as zeros, one otherwise, and one is not set."""

    def handle(name: str) -> Tensor:
        tensor = net.tensor((), "resource")
        net.node("VAR_HANDLE", [], [tensor], "VarHandle", container="", sharedName=name)
        return tensor

    x, shape = source(net, dtype, 1, 1, 5), (1, 3, 5)
    starts = {"quiet": np.zeros(shape, dtype), "loud": draw(net.random, shape, dtype)}
    net.node("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    for name in starts if dtype == "float32" else (*starts, "unset"):  # which LiteRT refuses
        line = handle(name)
        past = net.op("READ_VARIABLE", line, shape=shape, dtype=dtype, grid=(x.scale, x.zero))
        whole = net.op("CONCATENATION", past, x, shape=(1, 4, 5), kind="Concatenation", axis=1)
        kept = net.op("SLICE", whole, net.integers([0, 1, 0]), net.integers(shape), shape=shape)
        net.node("ASSIGN_VARIABLE", [line, kept], [])
        net.output(dense(net, reshape(net, whole, 1, 20), 4))
    main = net.graph
    net.subgraph()
    for name, start in starts.items():
        net.node("ASSIGN_VARIABLE", [handle(name), net.constant(start, x.scale, x.zero)], [])
    net.graph = main


def control(net: Net, dtype: str) -> None:
    """A recurrent cell in a loop, as Keras writes a GRU, and a branch."""
    main, rows, first = net.graph, source(net, dtype, 4, 6), source(net, dtype, 1, 6)
    carried = (net.integers([0]), first, rows)
    results = [net.tensor(each.shape, each.dtype, each.scale, each.zero) for each in carried]
    net.node("WHILE", carried, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    test = less(net, net.input((1,), "int32"), net.integers([0]))
    options = {
        "dtype": dtype,
        "grid": (first.scale, first.zero),
        "thenSubgraphIndex": 3,
        "elseSubgraphIndex": 4,
    }
    net.output(net.op("IF", test, results[1], shape=first.shape, kind="If", **options))
    net.output(less(net, arguments(net, *carried)[0], net.integers([4])))
    turn, hidden, steps = arguments(net, *carried)
    row = net.op("GATHER", steps, turn, shape=first.shape, kind="Gather")
    net.output(
        net.op("ADD", turn, net.integers([1]), kind="Add"),
        net.op("ADD", row, dense(net, hidden, 6, reach=2), grid=(first.scale, first.zero), kind="Add"),
        net.op("RELU6", steps),
    )
    for op in ("RELU", "ABS"):
        net.output(net.op(op, *arguments(net, first)))
    net.graph = main


EVERY_TYPE = ("int8", "int16", "float32")
GROUPS = {
    network: EVERY_TYPE,
    layers: EVERY_TYPE,
    transposed: EVERY_TYPE,
    arithmetic: EVERY_TYPE,
    activations: EVERY_TYPE,
    reductions: EVERY_TYPE,
    movement: EVERY_TYPE,
    resizing: ("int8", "float32"),
    conversions: ("int8", "int16"),
    only_floats: ("float32",),
    indexing: ("float32",),
    curves: ("int8",),
    unsigned: ("uint8",),
    ties: ("int8",),
    sound: ("int16",),
    listing: ("float32",),
    lstm: EVERY_TYPE,
    svdf: ("int8", "float32"),
    control: ("int8", "float32"),
    variables: ("int8", "float32"),
}
CASES = {f"{group.__name__}-{dtype}": (group, dtype) for group, dtypes in GROUPS.items() for dtype in dtypes}


def make(case: str, seed: int = 0) -> Net:
    net = Net(seed)
    group, dtype = CASES[case]
    group(net, dtype)
    return net


def parts(case: str) -> Iterator[bytes]:
    """A small file for each operator, whose computed inputs are the file's. Subgraphs stay together."""
    net = make(case)
    if len(net.model.subgraphs) > 1:
        yield net.bytes()
        return
    for operator in net.graph.operators:
        part, used = (
            Net(),
            [index for index in dict.fromkeys([*operator.inputs, *operator.outputs]) if index >= 0],
        )
        for index in used:
            tensor = copy.copy(net.graph.tensors[index])
            if tensor.buffer:
                part.model.buffers.append(net.model.buffers[tensor.buffer])
                tensor.buffer = len(part.model.buffers) - 1
            elif index in operator.inputs and not tensor.isVariable:
                part.graph.inputs.append(used.index(index))
            part.graph.tensors.append(tensor)
        own = copy.copy(operator)
        own.inputs = [used.index(index) if index >= 0 else -1 for index in operator.inputs]
        own.outputs = part.graph.outputs = [used.index(index) for index in operator.outputs]
        part.model.operatorCodes, own.opcodeIndex = [net.model.operatorCodes[operator.opcodeIndex]], 0
        part.graph.operators.append(own)
        yield part.bytes()
