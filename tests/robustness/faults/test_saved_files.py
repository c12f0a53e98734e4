"""Every file that people type gives the same build, however their editor saved it."""

import json
import re
import subprocess

import pytest

from command_support import add_model, assert_failed, build, contents, ingot, save

# A word between < and > is one of ingot's, and may be in any letter case.
FILES = {
    "net.json": """{
  "<format>": 1, // note
  "<graph>": {
    "<opset>": 20,
    "<inputs>": [{"<name>": "x", "<shape>": [1, 3, 8, 8], "<dtype>": "<float32>"}],
    "<outputs>": ["scores"],
    "<nodes>": [
      {"<op>": "Conv", "<name>": "卷积", "<inputs>": ["x", {"<weight>": "w", "<shape>": [3, 3, 3, 3]}]},
      {"<op>": "LeakyRelu", "<name>": "activé", "<attributes>": {"<alpha>": 0.25}},
      {"<op>": "Tanh", "<name>": "größe"},
      {"<op>": "Sigmoid", "<name>": "门"},
      {"<op>": "GlobalAveragePool"},
      {"<op>": "Flatten", "<name>": "scores"}
    ]
  },
  "<image>": {"<max_width>": 16, "<max_height>": 16, "<top_k>": {"<count>": 3, "<labels>": "标签.txt"}},
  "<groups>": {"主干": ["卷*"]},
  "<knobs>": {
    "TERMS": {"<form>": "<pairs>", "<parts>": ["a"],
              "<default>": "off", "<cases>": {"on": {"EPI_SPLIT": false}}}
  },
  "<settings>": {"<target>": "<generic>", "<fma>": "<on>", "<no_codecs>": true, "<max_threads>": 2},
  "<default_configuration>": "半精度",
  "<configurations>": {
    "半精度": {
      "<precision_mode_v2>": "<mixed_float16>",
      "<modify_mixlist>": "listes 列表/mix.json",
      "<op_info>": "listes 列表/ops.json",
      "<customize_dtypes>": "listes 列表/règles.cfg",
      "<keep_dtype>": "listes 列表/保留.cfg",
      "<knobs>": {"TERMS": "<a>=<on>"},
      "<gates>": ["<cosine> >= 0.9"]
    }
  }
}
""",
    "listes 列表/mix.json": '{\n  "<white-list>": {"<to-add>": ["<LeakyRelu>"]} // note\n}\n',
    "listes 列表/ops.json": '{\n  "<Conv2D>": {"<precision_reduce>": {"<flag>": "<false>"}} // note\n}\n',
    "listes 列表/règles.cfg": "  # note\n  größe::<InputDtype>:<bfloat16>,  <OutputDtype>:<bfloat16>\n",
    "listes 列表/保留.cfg": "门  # note\n<OpType>::<GlobalAveragePool>\n",
    "标签.txt": "狗\ncafé au lait\ndog\n",
}


def spelled(text, change=str):
    return re.sub(r"<([\w-]+)>", lambda word: change(word[1]), text)


SAVINGS = {
    "windows": lambda text: spelled(text).replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: spelled(text).replace("\n", "\r").encode(),
    "joined files": lambda text: b"".join(
        line.encode("utf-8-sig") for line in spelled(text).splitlines(True)
    ),
    "tabs": lambda text: spelled(text).replace("  ", "\t").encode(),
    "spaces at the ends": lambda text: (spelled(text) + "\n").replace("\n", " \t\n").encode(),
    "no last line end": lambda text: spelled(text).rstrip().encode(),
    "upper case": lambda text: spelled(text, str.upper).encode(),
    "title case": lambda text: spelled(text, str.title).encode(),
    "comments in GBK": lambda text: spelled(text).encode().replace(b"note", "注释".encode("gbk")),
}


def write(folder, encode=lambda text: spelled(text).encode(), files=FILES):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(text))
    return folder / "net.json"


def generated(model):
    """The C and the manifest, without the hashes of the files that they were made from."""
    result = ingot("build", model, "--seeded_weights", "--no_compile", cwd=model.parent)
    assert (result.returncode, result.stderr) == (0, "")
    files = contents(model.parent / "build-out/net/半精度")
    kept = {name: re.sub("[0-9a-f]{64}", "", files[name].decode()) for name in files if name != "report.html"}
    manifest = json.loads(kept.pop("manifest.json"))
    # A model's knob is recorded as it was typed.
    return kept, json.loads(re.sub("(?i)a=on", "a=on", json.dumps(manifest)))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return generated(write(tmp_path_factory.mktemp("clean")))


def test_each_clean_file_takes_effect(clean):
    reasons = {node["name"]: node["reason"] for node in clean[1]["nodes"]}
    for node, place in {
        "卷积": "ops.json:2",
        "activé": "mix.json:2",
        "größe": "règles.cfg:2",
        "门": "保留.cfg:1",
    }.items():
        assert place in reasons[node]


@pytest.mark.parametrize("saving", SAVINGS)
def test_the_same_build(clean, tmp_path, saving):
    assert generated(write(tmp_path / "mes modèles 模型", SAVINGS[saving])) == clean


def test_labels_reach_the_binary_from_a_folder_with_any_name(tmp_path):
    folder = tmp_path / "mes modèles 模型"
    model = write(folder, SAVINGS["windows"])
    build(model, folder / "输出", "--seeded_weights", "--cflags=-O0", TMPDIR=folder)
    (folder / "图.bin").write_bytes(bytes(range(192)))
    command = [folder / "输出/net", "-i", folder / "图.bin", "--raw=8x8"]
    lines = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()
    assert {line.split(maxsplit=2)[2] for line in lines} == {"狗", "café au lait", "dog"}


@pytest.mark.parametrize(
    ("name", "encoding", "line"),
    [
        ("net.json", "gb18030", 8),
        ("listes 列表/règles.cfg", "latin-1", 2),
        ("listes 列表/保留.cfg", "gbk", 1),
        ("标签.txt", "gbk", 1),
        *((name, "utf-16", 1) for name in FILES),
    ],
)
def test_another_encoding_is_refused_with_its_line(tmp_path, name, encoding, line):
    model = write(tmp_path)
    write(tmp_path, lambda text: spelled(text).encode(encoding), {name: FILES[name]})
    assert_failed(ingot("inspect", model, "--seeded_weights"), 2, f"{name}:{line}: ", "as UTF-8")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("true", "True", "write true or false in lower case"),
        ('"<fma>"', '"FMA": "off", "fma"', "'fma' is on line 22 too"),
        ('"半精度"', '"a\u202eb"', "cannot name a folder"),
    ],
)
def test_what_cannot_be_taken_is_named(tmp_path, old, new, cause):
    model = write(tmp_path, files=FILES | {"net.json": FILES["net.json"].replace(old, new)})
    assert_failed(ingot("inspect", model, "--seeded_weights"), 2, cause)


@pytest.mark.parametrize(
    ("key", "is_named"),
    [
        ("precision_reduse", True),
        ("precision-reduce", True),
        ("ouput0", True),
        ("input1", False),
        ("opFile", False),
    ],
)
def test_a_misspelt_key_of_op_info_is_named(key, is_named, tmp_path):
    (tmp_path / "ops.json").write_text(json.dumps({"Add": {key: {}}}))
    result = ingot("inspect", save(add_model(), tmp_path), "--op_info", tmp_path / "ops.json")
    assert (result.returncode, f"'{key}' is skipped (did you mean" in result.stderr) == (0, is_named)


@pytest.mark.parametrize(
    "path", [r"models\cat.onnx", r"models\net.onnx", r"models\\net.onnx", r"C:\\net.onnx"]
)
def test_a_windows_path_is_named_as_the_cause(path, tmp_path):
    (tmp_path / "net.json").write_text(f'{{"format": 1,\n"graph": "{path}"}}')
    assert_failed(ingot("inspect", tmp_path / "net.json"), 2, "net.json:2", "write / between folders")
