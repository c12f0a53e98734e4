"""The precision modes shrink real networks, and trained ones keep their answers."""

import numpy as np
import pytest

import command_support
import zoo
from system.networks.builds import FASTEST_TARGET, build_case, for_networks
from system.networks.photographs import photographs, prepare
from zoo.skipping import fetch_or_skip


@for_networks("resnet50")
@pytest.mark.long
def test_weights_and_arena_shrink(name):
    model = fetch_or_skip(name) / "model.onnx"
    wide = command_support.inspect(model)["memory"]
    for mode, key, share in (
        ("mixed_float16", "weight_bytes", 0.52),
        ("mixed_bfloat16", "weight_bytes", 0.52),
        ("cube_hif8", "weight_bytes", 0.27),
        ("fp16", "arena_bytes", 0.6),
    ):
        assert (
            command_support.inspect(model, "--precision_mode_v2", mode)["memory"][key] <= share * wide[key]
        ), mode


@for_networks("hub_resnet18")
@pytest.mark.parametrize("mode", ["mixed_float16", "mixed_bfloat16"])
def test_a_classifier_keeps_its_first_choice(built, name, mode, tmp_path):
    wide = built(name)
    narrow = build_case(wide.case, FASTEST_TARGET, tmp_path, ["--precision_mode_v2", mode])
    for subject, pixels in photographs().items():
        (expected,), (actual,) = wide.run([prepare(pixels)]), narrow.run([prepare(pixels)])
        assert actual.argmax() == expected.argmax(), subject
        assert not np.array_equal(actual, expected)


@for_networks("hub_minilm")
@pytest.mark.long
def test_embeddings_keep_their_direction_with_any_padding(built, name, tmp_path):
    wide = built(name)
    narrow = build_case(wide.case, FASTEST_TARGET, tmp_path, ["--precision_mode_v2", "mixed_float16"])
    ids, mask, types = zoo.read_inputs(wide.case)
    assert 0 < mask.sum() < mask.size
    for length in (3, 20, mask.sum(), mask.size):
        kept = (np.arange(mask.size) < length).astype(np.int64)[None]
        (expected,), (actual,) = (build.run([ids * kept, kept, types]) for build in (wide, narrow))
        norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
        assert ((actual * expected).sum(axis=-1) / norms).min() >= 0.999, length
