"""The features and the tools, and the pairs that do not combine. The manual's table is made from this."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class Feature:
    words: str
    # Whether a build has it, from its manifest and its header.
    shows: Callable[[dict, str], object]


def in_a_face(key: str) -> Callable[[dict, str], bool]:
    return lambda manifest, _: any(face.get(key) for face in manifest.get("entries", [manifest]))


def in_a_node(**fields: Collection[str]) -> Callable[[dict, str], bool]:
    return lambda manifest, _: any(
        node.get(key) in values for node in manifest["nodes"] for key, values in fields.items()
    )


NARROW = ("float16", "bfloat16")
FEATURES = {
    "ranges": Feature("ranges", in_a_face("ranges")),
    "extents": Feature("extents", lambda manifest, _: manifest["partitions"]),
    "gears": Feature("gears", in_a_face("gears")),
    "image": Feature("an image section", lambda _, header: "_MAX_WIDTH" in header),
    "state": Feature("state", lambda manifest, _: manifest["states"]),
    "growing_state": Feature("state that grows", lambda manifest, _: manifest["lengths"]),
    "entries": Feature("entries", lambda manifest, _: manifest["entries"]),
    "random_numbers": Feature("random operators", lambda _, header: "_seed(" in header),
    "qdq": Feature("quantised files", in_a_node(dtype=("int8", "uint8"))),
    "dynamic": Feature("dynamic quantisation", in_a_node(op=["MatMulInteger"])),
    "four_bits": Feature("MatMulNBits", in_a_node(op=["MatMulNBits"])),
    "trees": Feature("trees", lambda manifest, _: any(k["kind"] == "forest" for k in manifest["kernels"])),
    "tflite": Feature("a TFLite file", in_a_node(op=["CONV_2D"])),
    "int8": Feature("ingot's int8", in_a_node(dtype=("int8", "uint8"))),
    "weight_type": Feature("`--weight_type`", in_a_node(weight_type=("int8", "int4"))),
    "narrow": Feature("the 16-bit modes", in_a_node(dtype=NARROW)),
    "exact": Feature("`--exact`", lambda manifest, _: all(each["exact"] for each in manifest["rewrites"])),
    "targets": Feature("several targets", lambda manifest, _: manifest["targets"][1:]),
    "external_weights": Feature("external weights", lambda _, header: "_set_weights(" in header),
    "shared": Feature("`--shared`", lambda _, header: "_start_pool(" in header),
    "max_ram": Feature(
        "`--max_ram`",
        lambda manifest, _: manifest["memory"]["ram_bytes"] <= manifest["settings"]["max_ram"]["value"],
    ),
    "io_in_workspace": Feature("`--io_in_workspace`", lambda _, header: "_invoke(" in header),
}
TOOLS = {
    "inspect": "`inspect`",
    "verify": "`verify`",
    "verify_build": "`verify --build`",
    "layers": "`verify --layers`",
    "tune": "`tune`",
    "ab": "`ab`",
    "tilings": "measured tilings",
    "reproduce": "`reproduce`",
    "diff": "`diff`",
    "report": "the report",
    "cmake": "CMake",
    "python": "Python",
}


@dataclass(frozen=True)
class Limit:
    """`one` does not go with any of `others`. Without an `error`, no model or command can ask for that."""

    one: str
    others: tuple[str, ...]
    reason: str
    error: str | None = None


LIMITS = [
    Limit(
        "tflite",
        ("extents", "growing_state", "random_numbers", "dynamic", "four_bits", "trees"),
        "These come from ONNX's operators. A description may have both formats as entries",
    ),
    Limit("tflite", ("int8",), "TFLite's converter makes its int8 files", "does not quantise a TFLite file"),
    Limit("int8", ("weight_type",), "int8 quantises the weights itself", "quantises the weights itself"),
    Limit(
        "tune",
        ("weight_type",),
        "It is no part of a plan. Tune without it, and add it to `build` and `verify`",
        "tune does not plan it",
    ),
]
LIMIT_OF = {frozenset((each.one, other)): each for each in LIMITS for other in each.others}


def combine(names: Collection[str]) -> bool:
    return not any(frozenset(pair) in LIMIT_OF for pair in combinations(names, 2))
