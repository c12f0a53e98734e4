"""Exports a small decoder of each family, with random weights, by the tools that their users take. It runs in
the `decoders` or the `old_decoders` environment, for zoo.fetch.

usage: python -m zoo.tiny_decoders NAME FOLDER
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import onnx  # noqa: F401 (first, so that its newer libstdc++ is the one that is loaded)
import torch
import transformers

TASK = "text-generation-with-past"
SMALL = {
    "vocab_size": 96,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LONG = {"max_position_embeddings": 4096}
WIDE = LONG | {"intermediate_size": 128}
GROUPED = WIDE | {"num_key_value_heads": 2, "head_dim": 16}
WINDOW = {"sliding_window": 24}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 16}
LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + pair / 8 for pair in range(8)],
    "long_factor": [2.0 + pair for pair in range(8)],
}

# The model's type in transformers, and what its configuration needs.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "bloom": ("bloom", {}),
    "codegen": ("codegen", LONG | {"rotary_dim": 8}),
    "cohere": ("cohere", GROUPED),
    "falcon": ("falcon", LONG),
    "falcon_alibi": ("falcon", LONG | {"alibi": True, "multi_query": False, "parallel_attn": False}),
    "gemma2": ("gemma2", GROUPED | ALTERNATING | {"attn_logit_softcapping": 2.0}),
    "gemma3": ("gemma3_text", GROUPED | ALTERNATING | {"num_key_value_heads": 1}),
    "gpt2": ("gpt2", LONG),
    "gpt_bigcode": ("gpt_bigcode", LONG),
    "gpt_neo": (
        "gpt_neo",
        LONG | {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 24},
    ),
    "gpt_neox": ("gpt_neox", WIDE | {"rotary_pct": 0.25}),
    "gptj": ("gptj", LONG | {"rotary_dim": 8}),
    "llama": ("llama", GROUPED),
    "mistral": ("mistral", GROUPED | WINDOW),
    "mpt": ("mpt", {"max_seq_len": 4096}),
    "opt": ("opt", LONG | {"ffn_dim": 96, "word_embed_proj_dim": 64}),
    "phi": ("phi", WIDE | {"partial_rotary_factor": 0.5, "num_attention_heads": 2}),
    "phi3": ("phi3", GROUPED | {"original_max_position_embeddings": 256, "rope_scaling": LONG_ROPE}),
    "qwen2": ("qwen2", GROUPED),
    "qwen3": ("qwen3", GROUPED | {"head_dim": 32}),
}
MERGED = ("bloom", "gpt2", "gpt_bigcode", "llama")
OLD = (*MERGED, "falcon", "gpt_neox", "gptj", "mistral", "mpt", "opt", "phi")
FOR_GENAI = {
    "fp32": ("gemma2", "gemma3", "llama", "mistral", "phi", "phi3", "qwen2", "qwen3"),
    "fp16": ("llama", "qwen3"),
    "int4": ("gemma3", "phi", "phi3", "qwen3"),
}


def random_model(family: str) -> transformers.PreTrainedModel:
    """The usual initial weights are so small that every key would weigh the same."""
    kind, settings = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SMALL | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for weights in model.parameters():
            weights.add_(0.12 * torch.randn_like(weights))
    return model


def with_optimum(family: str, folder: Path, **options: bool) -> None:
    from optimum.exporters.onnx import onnx_export_from_model

    onnx_export_from_model(random_model(family), folder, task=TASK, do_validation=False, **options)


def with_genai(family: str, precision: str, folder: Path) -> None:
    from onnxruntime_genai import models

    sys.path.append(models.__path__[0])  # it expects to be run as a script
    from onnxruntime_genai.models import builder

    without_tokeniser = mock.patch.object(builder.Model, "save_processing")
    with tempfile.TemporaryDirectory() as scratch, without_tokeniser:
        random_model(family).save_pretrained(scratch)
        builder.create_model(
            None, scratch, str(folder), precision, "cpu", f"{scratch}/cache", hf_token="false"
        )


def with_todays_tools(folder: Path) -> None:
    for family in FAMILIES:
        with_optimum(family, folder / family)
    for precision, families in FOR_GENAI.items():
        for family in families:
            with_genai(family, precision, folder / f"{family}_genai_{precision}")


def with_old_tools(folder: Path) -> None:
    """In a merged file, an If chooses between a graph for the prompt and one with a past."""
    with mock.patch.object(torch.onnx, "export", partial(torch.onnx.export, dynamo=False)):
        for family in OLD:
            with_optimum(family, folder / family)
        for family in MERGED:
            with_optimum(family, own := folder / f"{family}_merged", legacy=True)
            shutil.move(own / "decoder_model_merged.onnx", own / "model.onnx")


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    {"tiny_decoders": with_todays_tools, "old_tiny_decoders": with_old_tools}[sys.argv[1]](Path(sys.argv[2]))
