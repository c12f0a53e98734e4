"""A folder like the repository's root, with tiny models and files under the names that the manual uses."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from PIL import Image
from safetensors.numpy import save_file

from command_support import INGOT, ROOT, Shape, make_model, node, save, value
from compiler.read.tflite import cases
from system.docs import pages

SMALL = (1, 3, 8, 8)
WEIGHTS = {
    "first": np.linspace(0.1, 1, 12, dtype=np.float32).reshape(4, 3, 1, 1),
    "last": np.linspace(0.1, 1, 12, dtype=np.float32).reshape(3, 4, 1, 1),
}
# To save time, `ab` times briefly, and a build into the default folder, which no page runs, stops at the C.
QUICK_INGOT = f"""case "$* " in
*" -o "* | *" --output="*) ;;
"build "*) set -- "$@" --no_compile ;;
"ab "*) set -- "$@" --seconds 0.02 ;;
esac
exec {shlex.quote(str(INGOT))} "$@"
"""
PROGRAMS = {
    "ingot": QUICK_INGOT,
    "ffmpeg": f"head -c {1280 * 720 * 3} /dev/zero",
}


def convolutions(shape: Shape = SMALL, name: str = "image", first: str = "/backbone/conv") -> onnx.ModelProto:
    nodes = [
        node("Conv", f"{name} first", "a", name=first),
        node("Relu", "a", "b", name="relu"),
        node("Conv", "b last", "y", name="/head/conv"),
    ]
    weights = [numpy_helper.from_array(array, key) for key, array in WEIGHTS.items()]
    return make_model(nodes, [value(name, shape)], initializers=weights)


def encoder(name: str, shape: Shape = (1, "sequence")) -> onnx.ModelProto:
    tokens = value(name, shape, TensorProto.INT64)
    return make_model([node("Cast", name, "y", to=TensorProto.FLOAT)], [tokens])


def voice() -> onnx.ModelProto:
    """As long as its durations add up to."""
    nodes = [
        node("ReduceSum", "durations", "total", keepdims=0),
        node("Range", "zero total one", "y", name="/encoder/Range"),
    ]
    durations, sound = (
        value("durations", (1, "sequence_length"), TensorProto.INT64),
        value("y", None, TensorProto.INT64),
    )
    ends = [numpy_helper.from_array(np.array(number), name) for number, name in enumerate(("zero", "one"))]
    return make_model(nodes, [durations], [sound], initializers=ends)


def recurrent(new_state: str) -> onnx.ModelProto:
    nodes = [node("Add", "x state", new_state), node("Neg", new_state, "y")]
    return make_model(nodes, [value("x"), value("state")], [value("y"), value(new_state)])


def decoder() -> onnx.ModelProto:
    nodes = [node("Concat", "past_key_values.0 x", "present.0", axis=1), node("Neg", "x", "logits")]
    inputs = [value("x", (1, "sequence_length")), value("past_key_values.0", (1, "past_sequence_length"))]
    return make_model(nodes, inputs, [value("logits", None), value("present.0", None)])


def whisper() -> dict[str, onnx.ModelProto]:
    ids = value("input_ids", ("batch_size", "decoder_sequence_length"))
    heard = value("encoder_hidden_states", ("batch_size", "encoder_sequence_length"))
    past = value("past_key_values.0", ("batch_size", "past_decoder_sequence_length"))
    scoring, outputs = node("Neg", "input_ids", "logits"), [value("logits", None), value("present.0", None)]
    appending = node("Concat", "past_key_values.0 input_ids", "present.0", axis=1)
    hearing = node("Neg", "x", "last_hidden_state")
    return {
        "encoder_model": make_model([hearing], [value("x", (1, 1500))], [value("last_hidden_state", None)]),
        "decoder_model": make_model([scoring, node("Abs", "input_ids", "present.0")], [ids, heard], outputs),
        "decoder_with_past_model": make_model([scoring, appending], [ids, past], outputs),
    }


def models() -> dict[str, onnx.ModelProto]:
    photograph = ("batch", 3, 224, 224)
    return {
        **dict.fromkeys(("model", "net", "kws", "sceneseg"), convolutions()),
        "resnet18": convolutions(photograph),
        "resnet50": convolutions(photograph, first="/conv1/Conv"),
        "detector": convolutions((1, 3, "height", "width"), "images"),
        "unet": convolutions((1, 3, "height", "width")),
        "encoder": encoder("tokens"),
        "minilm": encoder("input_ids", ("batch_size", "sequence_length")),
        "text": encoder("tokens", (1, "length")),
        "kokoro": voice(),
        "smol": decoder(),
        **whisper(),
        "vad": recurrent("new_state"),
        "silero_vad": recurrent("stateN"),
        "masked": make_model([node("Mul", "tokens mask", "y")], [value("tokens"), value("mask")]),
        "faster_rcnn": make_model([node("NonZero", "x", "y")], outputs=[value("y", None, TensorProto.INT64)]),
    }


def written_out(configurations: Sequence[str], **sections: object) -> str:
    """A description of one convolution from an image to its classes."""
    operands = [".", {"weight": "/first", "shape": WEIGHTS["first"].shape}]
    graph = {
        "opset": 20,
        "inputs": [{"name": "image", "shape": SMALL}],
        "outputs": ["Conv"],
        "nodes": [{"op": "Conv", "inputs": operands}],
    }
    names = {
        "configurations": {name: {} for name in configurations},
        "default_configuration": configurations[0],
    }
    return json.dumps({"format": 1, "graph": graph, "image": {"class_map": {}}} | names | sections)


def texts() -> dict[str, str]:
    sceneseg = json.loads(re.sub(r"(?m)^\s*//.*$", "", (ROOT / "models/sceneseg/model.json").read_text()))
    mixlist = '{"black-list": {"to-add": ["Relu"]}}'
    main = "int main(void) { return classify((float[digits_INPUT_0_ELEMENTS]){0}) < 0; }\n"
    return {
        "models/sceneseg/model.json": written_out(
            list(sceneseg["configurations"]), knob_prefix=sceneseg["knob_prefix"]
        ),
        "model.json": written_out(["fp32", "fast"], weights="checkpoint.safetensors"),
        "resnet50.json": pages.blocks(ROOT / "docs/descriptions.md", "jsonc")[0],
        "whisper.json": pages.blocks(ROOT / "docs/entries.md", "jsonc")[0],
        "app.c": pages.blocks(ROOT / "docs/embedding.md", "c")[0] + main,
        "ops_info.json": mixlist,
        "lists.json": mixlist,
    }


def fill(folder: Path) -> None:
    for name in ("build", "samples", "others", "photographs", "frames", "models/sceneseg"):
        (folder / name).mkdir(parents=True)
    shutil.copytree(ROOT / "models" / "digits", folder / "models" / "digits")
    for name, script in PROGRAMS.items():
        (folder / "build" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "build" / name).chmod(0o755)
    for name, model in models().items():
        save(model, folder, f"{name}.onnx")
    cases.make("network-int8").save(folder).rename(folder / "kws.tflite")
    for name, text in texts().items():
        (folder / name).write_text(text)
    for name in ("checkpoint", "sceneseg"):
        save_file(WEIGHTS, folder / f"{name}.safetensors")
    random = np.random.default_rng(0)
    for name in ("input", "samples/0", "samples/1", "others/0"):
        np.save(folder / name, random.random(SMALL, np.float32))
    np.save(folder / "image", random.random((1, 3, 224, 224), np.float32))
    np.save(folder / "frame", random.integers(0, 256, (12, 16, 3), np.uint8))
    for name in ("tokens", "mask", "input_0", "input_1"):
        np.save(folder / name, random.random(4, np.float32))
    for name in ("tokens.bin", "frames.bin"):
        random.random(4, np.float32).tofile(folder / name)
    for name in ("street.jpg", "cat.png", "photograph.jpg", "photographs/0.png", "frames/0.png"):
        Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8)).save(folder / name)
