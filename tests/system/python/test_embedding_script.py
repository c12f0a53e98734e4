"""A script for ONNX Runtime gives the same sentence embeddings with one line changed."""

import os
import subprocess
import sys

import numpy as np
import pytest

from command_support import ROOT
from system.docs import pages
from zoo.skipping import fetch_or_skip

SESSION = 'import onnxruntime; model = onnxruntime.InferenceSession("minilm.onnx")'
SCRIPT = f"""
import numpy as np
{SESSION}

def embed(sentences):
    ids = np.array([tokens + [0] * (max(map(len, sentences)) - len(tokens)) for tokens in sentences])
    encoded = {{"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": 0 * ids}}
    feed = {{each.name: encoded[each.name] for each in model.get_inputs()}}
    (hidden,) = model.run([model.get_outputs()[0].name], feed)
    pooled = (hidden * encoded["attention_mask"][..., None]).sum(1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

random = np.random.default_rng(0)
batches = [[[101, *random.integers(2000, 9000, n), 102] for n in each] for each in ([5], [9, 2, 30], [510])]
np.save("embeddings.npy", np.concatenate([embed(batch) for batch in batches]))
print([(each.name, each.type, each.shape) for each in model.get_inputs() + model.get_outputs()])
"""


@pytest.mark.long
def test_the_manual_s_line_takes_the_place_of_a_session(tmp_path):
    (tmp_path / "minilm.onnx").symlink_to(fetch_or_skip("hub_minilm") / "model.onnx")
    example = pages.blocks(ROOT / "docs" / "python.md", "python")[0].splitlines()
    line = next(line for line in example if "ingot.compile" in line)

    def run(script):
        variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables)
        return said, np.load(tmp_path / "embeddings.npy")

    (ours, actual), (theirs, expected) = run(SCRIPT.replace(SESSION, f"import ingot; {line}")), run(SCRIPT)
    assert ours == theirs
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
    assert len(list((tmp_path / "ingot" / "models").glob("*/manifest.json"))) == 1
