"""Command lines in the style of Huawei's ATC: its general flags and the precision flags."""

import hashlib
import json

import numpy as np
import pytest
from onnx import numpy_helper

from command_support import (
    add_model,
    assert_failed,
    build,
    contents,
    ingot,
    make_model,
    node,
    refusal,
    save,
    value,
)

FILES = {
    "modify_mixlist": '{"white-list": {"to-add": ["Add"]}}',
    "customize_dtypes": "add::OutputDtype:float32",
    "keep_dtype": "OpType::Add",
    "op_info": '{"Add": {"input0": {"dtype": "float16,float"}}}',
}
ASCEND_ONLY = [
    "--soc_version=Ascend310P3",
    "--enable_small_channel=1",
    "--op_select_implmode=high_precision",
    "--optypelist_for_implmode=Gelu,Sigmoid",
    "--op_precision_mode=absent.ini",
    "--fusion_switch_file=absent.cfg",
    "--buffer_optimize=off_optimize",
]


@pytest.fixture
def model(tmp_path):
    return save(add_model(), tmp_path)


def messages(model, *flags):
    result = ingot("inspect", model, *flags)
    assert result.returncode == 0, result.stderr
    return result.stderr


def file_flags(folder):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.txt").write_text(text)
    return [f"--{name}={folder / name}.txt" for name in FILES]


def test_a_usual_line(model, tmp_path):
    line = ["--model=net.onnx", "--framework=5", "--output=out/m", "--input_format=ND", "--log=error"]
    result = ingot("build", *line, *ASCEND_ONLY, cwd=tmp_path)
    assert "Built out/m" in result.stdout
    for flag in ASCEND_ONLY:
        assert f"notice: {flag.split('=')[0]} concerns only Ascend hardware" in result.stderr
    build(model, tmp_path / "plain", "--name=m")
    assert contents(tmp_path / "out") == contents(tmp_path / "plain")


@pytest.mark.parametrize(("output", "source"), [("m", "m.c"), ("a/b/net-1.5_bs1", "a/b/net_1_5_bs1.c")])
def test_output(model, tmp_path, output, source):
    result = ingot("build", model, "--output", output, "--no_compile", cwd=tmp_path)
    assert (tmp_path / source).is_file()
    assert ("so the name is net_1_5_bs1" in result.stderr) is (output != "m")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--model=b.onnx"], "and --model both name the model"),
        (["--framework=3"], "--framework: 3 means TensorFlow; convert the model to ONNX"),
        (["--framework=onnx"], "use one of 5"),
        (["--output=out/"], "--output: 'out/' has no name at its end"),
        (["--output=out/m"], "--output: -o gives the folder too"),
        (["--output=out/m", "--name=n"], "--output: --name gives the name too"),
        (["--log=loud"], "--log: 'loud' is not a choice"),
        (["--input_format=NC1HWC0"], "use one of NCHW,"),
        (["--insert_op_conf=aipp.cfg"], "put the pre-processing into the model"),
        (["--precision_mode=force_fp16", "--precision_mode_v2=fp16"], "both choose the mode"),
        (["--ge.exec.precision_mode=force_fp16", "--precision_mode_v2=origin"], "both choose the mode"),
        (["--precision_mode=fp16"], "write --precision_mode_v2=fp16"),
        (["--precision_mode_v2=force_fp16"], "write --precision_mode=force_fp16"),
        (["--precision_mode_v2=mixed_fp16"], "'mixed_fp16' is not a choice"),
        (["--modify_mixlist=a.json"], "--modify_mixlist: the mode is original, which uses no lists"),
        (["--ge.exec.modify_mixlist", "a.json", "--precision_mode=force_fp16"], "the mode is force_fp16"),
        (["--ge.customizeDtypes=absent.cfg"], "--ge.customizeDtypes: absent.cfg: cannot read the file"),
        (["--keep_dtype="], "the path is empty; name a file"),
        (["--op_info=."], "this is a folder"),
        (["--output_type=UINT8"], "use one of float32, float16, bfloat16"),
        (["--output_type=add:FP16"], "'add:FP16' is not NODE:INDEX:TYPE"),
        (["--output_type=FP16;add:0:FP32"], "'FP16' is not NODE:INDEX:TYPE"),
        (["--output_type=add:0:FP16;add:0:FP32"], "'add:0' is given twice"),
        (["--is_weight_clip=2"], "use one of 0, 1, false, true"),
    ],
)
def test_refusals(model, flags, phrase):
    assert phrase in refusal(model, *flags)


def test_notices_about_the_mode(model):
    assert "for ATC's default, add --precision=float16" in messages(model, ASCEND_ONLY[0])
    for mode in ("--precision_mode_v2=origin", "--precision_mode=must_keep_origin_dtype"):
        assert "ATC's default" not in messages(model, ASCEND_ONLY[0], mode)
    assert "force_fp32 means cube_fp16in_fp32out" in messages(model, "--precision_mode=force_fp32")
    assert messages(model, "--ge.exec.precision_mode_v2", "cube_fp16in_fp32out") == ""


def test_log_levels(model):
    assert messages(model, "--log=null") == messages(model, "--log=warning") == ""
    assert messages(model, "--log=info") == "ingot: info: reading the model\ningot: info: optimising\n"
    assert 'debug: precision_mode_v2 = "origin" (default)\n' in messages(model, "--log=debug")


def test_files_are_recorded_without_their_folder(model, tmp_path):
    for side in ("a", "b"):
        flags = file_flags(tmp_path / f"files_{side}")
        manifest = build(model, tmp_path / side, "--no_compile", "--precision_mode_v2=mixed_float16", *flags)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    for name, text in FILES.items():
        sha256 = hashlib.sha256(text.encode()).hexdigest()
        assert manifest["settings"][name] == {"value": f"{name}.txt", "source": "command line"}
        assert manifest["sources"][name] == {"file": f"{name}.txt", "sha256": sha256}


def test_a_bad_file_gets_its_flag_and_place(model, tmp_path):
    path = tmp_path / "lists.json"
    flags = ["--precision_mode=allow_mix_precision", "--modify_mixlist", path]
    path.write_text('{"black-list": {\n  "to-add": [Add]}}')
    assert f"--modify_mixlist: {path}:2:14: 'Add' is not JSON" in refusal(model, *flags)
    path.write_text(json.dumps({}), encoding="utf-16")
    assert "UTF-16" in refusal(model, *flags)


@pytest.mark.parametrize("flag", ["--keep_dtype", "--customize_dtypes"])
def test_a_file_without_rules_is_noticed(model, tmp_path, flag):
    (tmp_path / "rules.cfg").write_text("# add\n")
    assert "rules.cfg has no rules" in messages(model, flag, tmp_path / "rules.cfg")


def image_model(shape, perm):
    """A scaled and perhaps transposed image of 5 channels, and a convolution."""
    nodes = [node("Mul", "two x", "scaled"), node("Transpose", "scaled", "t", perm=perm)]
    constants = {"two": np.array(2, np.float32), "w": np.ones((2, 5, 1, 1), np.float32)}
    return make_model(
        [*nodes, node("Conv", "t w", "y", name="conv")],
        [value("x", shape)],
        initializers=[numpy_helper.from_array(array, name) for name, array in constants.items()],
    )


@pytest.mark.parametrize(
    ("graph", "right", "wrong", "phrase"),
    [
        (image_model([1, 5, 8, 3], [0, 1, 2, 3]), "NCHW", "NHWC", "on axis 1, as Conv 'conv' reads it"),
        (image_model([1, 3, 8, 5], [0, 3, 1, 2]), "NHWC", "NCHW", "on axis 3, as Conv 'conv' reads it"),
        (make_model([node("Relu", "x", "y")], [value("x", [1, 3, 8, 8])]), "NCHW", "NHWC", "by its shape"),
    ],
    ids=["channels first", "channels last", "no layer"],
)
def test_input_format_is_checked(tmp_path, graph, right, wrong, phrase):
    path = save(graph, tmp_path)
    assert messages(path, "--input_format", right) == messages(path, "--input_format=ND") == ""
    assert phrase in refusal(path, "--input_format", wrong)
    assert_failed(ingot("inspect", path, "--input_format", wrong), 2, f"--input_format is {wrong}")


def test_an_input_format_that_describes_no_input(model):
    assert "describes no input, since none has 4 dimensions" in messages(model, "--input_format=NCHW")


def test_inspect_shows_the_types(model):
    assert "Precision\n  every node is as in the model: 1 float32\n" in ingot("inspect", model).stdout
    assert "add  float16   float16" in ingot("inspect", model, "--precision_mode_v2=fp16").stdout
