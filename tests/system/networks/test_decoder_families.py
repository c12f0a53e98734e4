"""Decoders as their users' tools export them, built with the manual's one line."""

import json

import numpy as np
import onnxruntime
import pytest

import harness
import ingot
from system.python.conftest import _own_cache  # noqa: F401
from system.python.sessions import QUICK
from zoo.skipping import fetch_or_skip

pytestmark = pytest.mark.long

ONE_LINE = {
    "dim": {"sequence_length": "1..128", "past_sequence_length": "0..2048"},
    "state": "present.*:past_key_values.*",
}
TOKENS = np.random.default_rng(3).integers(3, 96, 100)
CUTS = ([100], [1] * 100, [3, 12, 1, 17, 64, 3])
PROMPT_AND_TOKENS = ([100], [1] * 100, [60] + [1] * 40)
# Of the largest logit. In int4 a sum's last bit can move the next product's input by a level.
TOLERANCES = {"fp16": 5e-3, "int4": 3e-2}
MOST_FUNCTIONS = 32
HEADS_IN_THE_BATCH = "batch_size x num_heads"
TODAYS = """bloom codegen cohere falcon falcon_alibi gemma2 gemma3 gpt2 gpt_bigcode gpt_neo gpt_neox gptj
    llama mistral mpt opt phi phi3 qwen2 qwen3 gemma2_genai_fp32 gemma3_genai_fp32 llama_genai_fp32
    mistral_genai_fp32 phi_genai_fp32 phi3_genai_fp32 qwen2_genai_fp32 qwen3_genai_fp32 llama_genai_fp16
    qwen3_genai_fp16 gemma3_genai_int4 phi_genai_int4 phi3_genai_int4 qwen3_genai_int4"""
OLD = """bloom falcon gpt2 gpt_bigcode gpt_neox gptj llama mistral mpt opt phi bloom_merged gpt2_merged
    gpt_bigcode_merged llama_merged"""
EXPORTS = [("tiny_decoders", name) for name in TODAYS.split()]
EXPORTS += [("old_tiny_decoders", name) for name in OLD.split()]
TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def feed_of(ports, tokens, past):
    feed = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
        "use_cache_branch": np.array([past > 0]),
    }
    return {port.name: feed[port.name] for port in ports if port.name in feed}


def cut(counts):
    return np.split(TOKENS, np.cumsum(counts)[:-1])


def with_pasts(pieces):
    return zip(pieces, np.cumsum([0, *map(len, pieces[:-1])]), strict=True)


def logits(built, pieces):
    built.reset()
    return np.hstack([built.run(None, feed_of(built.get_inputs(), *each))[0] for each in with_pasts(pieces)])


def runtimes_logits(model, pieces):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.enable_mem_reuse = False  # some of these files give one name to sizes that differ
    session, rows = onnxruntime.InferenceSession(model, options), []
    ports, sizes = session.get_inputs(), {"batch_size": 1, "past_sequence_length": 0, HEADS_IN_THE_BATCH: 4}
    cache = {
        port.name: np.zeros([sizes.get(size, size) for size in port.shape], TYPES[port.type])
        for port in ports
        if port.name.startswith("past_key_values")
    }
    names = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    for each in with_pasts(pieces):
        row, *presents = session.run(names, feed_of(ports, *each) | cache)
        rows.append(row)
        cache = dict(zip(cache, presents, strict=True))
    return np.hstack(rows)


def assert_appends_in_place(built, layers):
    assert all(state.get("in_place") for state in built.manifest["states"])
    assert [kernel["kind"] for kernel in built.manifest["kernels"]].count("attention") >= layers


@pytest.mark.parametrize("name", ["smol", "smol_genai_fp32", "smol_genai_int4", "distilgpt2_with_past"])
def test_a_published_decoder_continues_a_prompt(name):
    export = fetch_or_skip(name)
    greedy = json.loads((export / "greedy.json").read_text())
    built = ingot.compile(export / "model.onnx", **ONE_LINE)
    assert_appends_in_place(built, len(built.manifest["states"]) // 2)
    assert len({kernel["function"] for kernel in built.manifest["kernels"]}) < MOST_FUNCTIONS

    def run(tokens):
        return built.run(None, feed_of(built.get_inputs(), tokens, built.state_length()))[0]

    # Fed PyTorch's tokens, a build that chooses each of them would have gone the same way alone.
    pieces = [greedy["prompt"], *([token] for token in greedy["tokens"][:-1])]
    rows = np.hstack([run(piece)[:, -1:] for piece in pieces])
    built.cut_state(5)
    harness.assert_same_bits(run(np.concatenate(pieces)[5:])[:, -len(pieces) :], rows, name)
    if "int4" in name:
        exact, theirs = (
            runtimes_logits(folder / "model.onnx", pieces)[:, -len(pieces) :]
            for folder in (fetch_or_skip("smol_genai_fp32"), export)
        )
        assert np.linalg.norm(rows - exact) < 1.02 * np.linalg.norm(theirs - exact)
    else:
        assert rows[0].argmax(1).tolist() == greedy["tokens"]


@pytest.mark.parametrize("name", ["gemma2", "llama", "llama_genai_fp32"])
@pytest.mark.parametrize("narrow", [{"state_type": "FP16"}, {"precision": "mixed_float16"}], ids=str)
def test_narrow_floats_copy_no_cache_and_keep_a_tokens_bits(name, narrow):
    model = fetch_or_skip("tiny_decoders") / name / "model.onnx"
    built = ingot.compile(model, **ONE_LINE | QUICK | narrow)
    assert_appends_in_place(built, 2)
    whole, expected = logits(built, [TOKENS]), runtimes_logits(model, [TOKENS])
    assert np.abs(whole - expected).max() < TOLERANCES["fp16"] * np.abs(expected).max()
    for counts in CUTS[1:]:
        harness.assert_same_bits(logits(built, cut(counts)), whole, str(counts))


@pytest.mark.parametrize("name", ["bloom", "gemma2", "gptj", "qwen3"])
def test_a_batch_that_is_padded_on_the_left(name):
    model = fetch_or_skip("tiny_decoders") / name / "model.onnx"
    sizes = ONE_LINE["dim"] | {"batch_size": "1..3"}
    built = ingot.compile(model, last_row="logits", **ONE_LINE | QUICK | {"dim": sizes})
    paddings, names = np.array([0, 30, 7]), [port.name for port in built.get_inputs()]
    positions = np.arange(len(TOKENS)) - paddings[:, None]
    rows = []
    for start, end in ((0, 40), (40, 41), (41, 60)):
        own = np.maximum(positions[:, start:end], 0)
        mask = (positions[:, :end] >= 0).astype(np.int64)
        feed = {"input_ids": TOKENS[own], "attention_mask": mask, "position_ids": own}
        rows.append((end, built.run(None, {name: feed[name] for name in names})[0][:, 0]))
    expected = runtimes_logits(model, [TOKENS])[0]
    for end, row in rows:
        assert np.abs(row - expected[end - 1 - paddings]).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize(("tools", "name"), EXPORTS)
def test_a_family(tools, name):
    model = fetch_or_skip(tools) / name / "model.onnx"
    is_folded = tools == "old_tiny_decoders" and name.startswith("bloom")
    sizes = ONE_LINE["dim"] | ({HEADS_IN_THE_BATCH: 4} if is_folded else {})
    built = ingot.compile(model, threads=2, **ONE_LINE | QUICK | {"dim": sizes})
    assert_appends_in_place(built, 2)
    # These graphs' masks suit only a prompt and single tokens.
    cuts = PROMPT_AND_TOKENS if name.endswith(("merged", "fp16")) else CUTS
    results = [logits(built, cut(counts)) for counts in cuts]
    tolerance = TOLERANCES.get(name[-4:], 1e-5)
    for counts, result in zip(cuts, results, strict=True):
        expected = runtimes_logits(model, cut(counts)).astype(np.float32)
        assert np.abs(result - expected).max() < tolerance * np.abs(expected).max()
        if name != "mpt":  # whose bias counts back from the last key of the run
            harness.assert_same_bits(result, results[0], str(counts))
