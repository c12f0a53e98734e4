"""Every kind of setting comes out of a manifest as it went in."""

import json
import shlex
import shutil

import numpy as np
import pytest

from command_support import make_model, node, save, value
from tools.reproduce.reproducing import build_in, change_a_byte, reproduce

HOSTILE = {"CC": "false", "AUTOFUSE_FLAGS": "--enable_autofuse=false", "INGOT_EPI": "0"}
ONNX, DESCRIPTION = "models/net.onnx ", "models/net.json "


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (ONNX, {}),
        (ONNX + "--precision_mode force_fp16 --keep_dtype plans/keep.cfg --is_weight_clip 0", {}),
        (ONNX + "--precision_mode_v2 mixed_float16 --modify_mixlist plans/lists.json", {}),
        (ONNX + "--input_fp16_nodes x --output_type 'softmax:0:FP16;count:0:BF16'", {}),
        (ONNX + "--output_type FP16 --out_nodes 'relu:0;c' --dim batch=3 --name other", {}),
        (ONNX + "--const_input step=plans/step.npy --state next_h:h --weights incbin", {}),
        (ONNX + "--input_shape x:-1,16 --dynamic_dims '2;4' --max_threads 2", {}),
        (ONNX + "--target generic --fma off --exact --static --cflags '-O1 -DTEXT=\"a b\"'", {}),
        (ONNX + "--knob EPI@s*=0 --knob EPI@*d=1", {"INGOT_EPI_SPLIT": "0", "CC": "clang -m64"}),
        (ONNX + "--knob EPI=0", {"INGOT_EPI_SPLIT": "1"}),
        (ONNX + "--autofuse_disable_pass concat --max_fusion_size 18446744073709551615", {}),
        (ONNX, {"AUTOFUSE_FLAGS": "--enable_autofuse=true;--autofuse_enhance_precision_blacklist=Add,Relu"}),
        (ONNX + "--experimental_enable_jit_executor_v2 --enable_autofuse=false", {}),
        (DESCRIPTION, {}),
        (DESCRIPTION + "--knob EPI@head=1 --keep_groups head", {"AUTOFUSE_FLAGS": "--enable_autofuse=true"}),
        (DESCRIPTION + "--precision_mode_v2 fp16 --const_input h=plans/step.npy", {}),
        (DESCRIPTION + "--config geared --graph models/net.onnx", {}),
        (DESCRIPTION + "--config geared --input_shape x:5,16", {}),
    ],
)
def test_settings_are_replayed_whatever_the_environment(project, words, variables):
    build_in(project, *shlex.split(words), "--no_compile", **variables)
    assert reproduce(project, **HOSTILE) == []


def test_measured_tilings_are_read_and_not_measured_again(project):
    out = build_in(project, ONNX.strip(), "--autofuse_enable_pgo", "--no_compile")
    assert reproduce(project) == []
    shutil.copy(out / "tiling.json", project.parent / "tuned.json")
    build_in(project, ONNX.strip(), "--tiling", "../tuned.json", "--no_compile")
    (project.parent / "tuned.json").unlink()
    assert reproduce(project) == []


def test_an_image_deployment_with_labels(project):
    graph = make_model(
        [node("GlobalAveragePool", "x", "means"), node("Flatten", "means", "y")], [value("x", (1, 3, 8, 8))]
    )
    save(graph, project, "colours.onnx")
    (project / "labels.txt").write_text("red\ngreen\nblue\n")
    image = {"top_k": {"count": 2, "labels": "labels.txt"}}
    (project / "colours.json").write_text(json.dumps({"format": 1, "graph": "colours.onnx", "image": image}))
    build_in(project, "colours.json", "--channel_order", "bgr", "--no_codecs", "--no_compile")
    assert reproduce(project) == []
    change_a_byte(project / "labels.txt")
    assert reproduce(project) == [("input", "labels.txt")]


def test_a_weights_file(project):
    entries = {
        name: {"dtype": "F32", "shape": [16, 16], "data_offsets": [start, start + 1024]}
        for name, start in (("w1", 0), ("w2", 1024))
    }
    header = json.dumps(entries).encode()
    weights = project / "plans/trained.safetensors"
    weights.write_bytes(
        len(header).to_bytes(8, "little") + header + np.eye(32, 16, dtype=np.float32).tobytes()
    )
    build_in(project, ONNX.strip(), "--weights_file", weights, "--no_compile")
    assert reproduce(project) == []
    change_a_byte(weights)
    assert reproduce(project) == [("input", "trained.safetensors")]
