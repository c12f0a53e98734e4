"""Exports decoders with the tools that their users take, and changes nothing. It runs in the `decoders`
environment, for zoo.fetch.

usage: python -m zoo.decoders NAME FOLDER
"""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gguf
import huggingface_hub
import onnx  # noqa: F401 (first, so that its newer libstdc++ is the one that is loaded)
import requests
import torch
import transformers
from optimum.exporters.onnx import main_export
from safetensors.torch import load_file

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Explain in a few sentences why the sky is blue, and why sunsets are red."
GREEDY_TOKENS = 64


def checkpoint(repository: str) -> Path:
    wanted = ["*.json", "*.txt", "*.model", "model.safetensors"]
    try:
        return Path(
            huggingface_hub.snapshot_download(repository, allow_patterns=wanted, ignore_patterns="*/*")
        )
    except (huggingface_hub.errors.LocalEntryNotFoundError, requests.RequestException) as error:
        print(f"cannot download {repository} from Hugging Face ({type(error).__name__})", file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)


def write_greedy(repository: str, folder: Path) -> None:
    """greedy.json has a prompt and PyTorch's continuation of it, which no end token cuts short."""
    files = checkpoint(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files)
    model = transformers.AutoModelForCausalLM.from_pretrained(files, dtype=torch.float32).eval()
    chat = [{"role": "user", "content": QUESTION}]
    is_chat = tokenizer.chat_template is not None
    prompt = (
        tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        if is_chat
        else tokenizer.encode(QUESTION)
    )
    tokens, fed, cache = [], prompt, None
    with torch.no_grad():
        for _ in range(GREEDY_TOKENS):
            result = model(torch.tensor([fed]), past_key_values=cache, use_cache=True)
            fed, cache = [int(result.logits[0, -1].argmax())], result.past_key_values
            tokens += fed
    (folder / "greedy.json").write_text(json.dumps({"prompt": prompt, "tokens": tokens}))


def with_optimum(repository: str, folder: Path) -> None:
    main_export(str(checkpoint(repository)), folder, task="text-generation-with-past", do_validation=False)
    write_greedy(repository, folder)


def with_genai(precision: str, folder: Path) -> None:
    start = "import onnx, runpy; runpy.run_module('onnxruntime_genai.models.builder', None, '__main__', True)"
    flags = ["-i", checkpoint(SMOL), "-o", folder, "-p", precision, "-e", "cpu", "-c", folder / "cache"]
    subprocess.run([sys.executable, "-c", start, *flags, "--extra_options", "hf_token=false"], check=True)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    write_greedy(SMOL, folder)


def whisper(folder: Path) -> None:
    task = "automatic-speech-recognition-with-past"
    main_export(str(checkpoint("openai/whisper-tiny")), folder, task=task, do_validation=False)


def for_llama_cpp(folder: Path) -> None:
    """Good for timing alone: it has no tokeniser, and its rotary pairs keep the hub's order."""
    files = checkpoint(SMOL)
    config = json.loads((files / "config.json").read_text())
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_vocab_size, "vocab_size"),
    ):
        add(config[key])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(files / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


EXPORTERS = {
    "smol": partial(with_optimum, SMOL),
    "smol_genai_fp32": partial(with_genai, "fp32"),
    "smol_genai_int4": partial(with_genai, "int4"),
    "smol_gguf": for_llama_cpp,
    "distilgpt2_with_past": partial(with_optimum, "distilbert/distilgpt2"),
    "whisper": whisper,
}

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    EXPORTERS[sys.argv[1]](Path(sys.argv[2]))
