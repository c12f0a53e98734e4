"""A small network with every kind of input file, and running `ingot reproduce` on its builds."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from command_support import Word, ingot, make_model, node, value


def write_project(folder: Path) -> None:
    """models/net.onnx with external data, and beside it the files that settings can name."""
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.standard_normal((16, 16), np.float32), name) for name in ("w1", "w2")
    ]
    model = make_model(
        [
            node("MatMul", "x w1", "a", name="first"),
            node("Relu", "a", "b", name="relu"),
            node("MatMul", "b w2", "c", name="second"),
            node("Softmax", "c", "y", name="softmax"),
            node("Add", "h step", "next_h", name="count"),
        ],
        inputs=[value("x", ("batch", 16)), value("h"), value("step")],
        outputs=[value("y", None), value("next_h", None)],
        initializers=weights,
    )
    (folder / "models").mkdir(parents=True)
    onnx.save(model, folder / "models/net.onnx", save_as_external_data=True, location="net.data")
    (folder / "plans").mkdir()
    np.save(folder / "plans/step.npy", np.ones(4, np.float32))
    (folder / "plans/keep.cfg").write_text("second\n")
    (folder / "plans/lists.json").write_text('{"black-list": {"to-add": ["Relu"]}}\n')
    description = {
        "format": 1,
        "graph": "net.onnx",
        "groups": {"head": ["second", "softmax"]},
        "settings": {"autofuse_flags": "--enable_autofuse=true;--max_fusion_size=3", "knobs": {"EPI": False}},
        "default_configuration": "half",
        "configurations": {
            "half": {
                "precision_mode": "allow_mix_precision",
                "modify_mixlist": "../plans/lists.json",
                "const_input": "step=../plans/step.npy",
            },
            "geared": {"input_shape": "x:-1,16", "dynamic_batch_size": "1,2", "exact": True},
        },
    }
    (folder / "models/net.json").write_text(json.dumps(description))


def build_in(project: Path, *words: Word, **variables: Word) -> Path:
    """Builds from inside the project, and gives the output folder."""
    result = ingot("build", *words, "-o", "out", cwd=project, **variables)
    assert result.returncode == 0, result.stderr
    return project / "out"


def reproduce(project: Path, *flags: Word, **variables: Word) -> list[tuple[str, str]]:
    """The kind and the base name of each difference."""
    result = ingot("reproduce", "out/manifest.json", "--json", *flags, cwd=project, **variables)
    assert result.returncode in (0, 1), result.stderr
    found = json.loads(result.stdout)["differences"]
    assert result.returncode == (1 if found else 0)
    return [(entry["kind"], Path(entry["name"]).name) for entry in found]


def change_a_byte(path: Path) -> None:
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def read_manifest(out: Path) -> dict:
    return json.loads((out / "manifest.json").read_text())


def write_manifest(out: Path, manifest: dict) -> None:
    (out / "manifest.json").write_text(json.dumps(manifest))
