"""Exports trained networks from huggingface.co, between them through both of PyTorch's exporters."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import httpx
import huggingface_hub
import numpy as np
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

from zoo.exporters.reference import write_test_data

PARAGRAPH = (
    "A compiler that sees the whole network before it runs can decide where every tensor lives, which "
    "layers share a loop, and how the weights are laid out in memory. Nothing is left to look up while "
    "the program is running, so it starts at once and needs no allocator. The price is that a change of "
    "shape means another build, which matters little on a camera, in a car or inside a hearing aid, "
    "where the same model sees the same kind of input for years."
)


class OneOutput(nn.Module):
    """Gives a transformers model the plain signature that an export needs."""

    def __init__(self, model: nn.Module, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[self.output]


def download(repository: str, *files: str) -> Path:
    """Returns the folder that holds the files. All downloads pass here, to tell an outage from a bug."""
    try:
        paths = [huggingface_hub.hf_hub_download(repository, file) for file in files]
    except (huggingface_hub.errors.LocalEntryNotFoundError, httpx.HTTPError) as error:
        print(f"cannot download {repository} from Hugging Face ({type(error).__name__})", file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)
    return Path(paths[0].removesuffix(files[0]))


def photograph() -> Image.Image:
    return Image.fromarray(load_sample_image("china.jpg"))


def write_case(case: Path, model: nn.Module, x: Tensor, names: tuple[str, str], *, dynamo: bool) -> None:
    input_name, output_name = names
    torch.onnx.export(
        model.eval(),
        (x,),
        case / "model.onnx",
        input_names=[input_name],
        output_names=[output_name],
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
    )
    write_test_data(case, {input_name: x.numpy()})


def timm_classifier(repository: str, case: Path) -> None:
    folder = download(repository, "config.json", "model.safetensors")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    write_case(case, model, prepare(photograph())[None], ("image", "logits"), dynamo=False)


def published_minilm(case: Path) -> None:
    folder = download("Xenova/all-MiniLM-L6-v2", "tokenizer.json", "onnx/model.onnx")
    shutil.copyfile(folder / "onnx" / "model.onnx", case / "model.onnx")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=128)
    text = tokenizer.encode(PARAGRAPH)
    feed = {"input_ids": text.ids, "attention_mask": text.attention_mask, "token_type_ids": text.type_ids}
    write_test_data(case, {name: np.array([values], np.int64) for name, values in feed.items()})


def vit(case: Path) -> None:
    folder = download(
        "google/vit-base-patch16-224", "config.json", "preprocessor_config.json", "model.safetensors"
    )
    model = transformers.ViTForImageClassification.from_pretrained(folder)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(
        photograph(), return_tensors="pt"
    ).pixel_values
    write_case(case, OneOutput(model, "logits"), pixels, ("pixel_values", "logits"), dynamo=False)


def distilgpt2(case: Path) -> None:
    folder = download("distilbert/distilgpt2", "config.json", "tokenizer.json", "model.safetensors")
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, use_cache=False)
    ids = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PARAGRAPH).ids[:64]
    write_case(case, OneOutput(model, "logits"), torch.tensor([ids]), ("input_ids", "logits"), dynamo=True)


def whisper_encoder(case: Path) -> None:
    folder = download("openai/whisper-tiny", "config.json", "preprocessor_config.json", "model.safetensors")
    encoder = transformers.WhisperModel.from_pretrained(folder).encoder
    extract = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    seconds = np.arange(20 * extract.sampling_rate) / extract.sampling_rate
    rising_tone = 0.3 * np.sin(2 * np.pi * (100 + 90 * seconds) * seconds)
    features = extract(rising_tone, sampling_rate=extract.sampling_rate, return_tensors="pt").input_features
    names = ("input_features", "last_hidden_state")
    write_case(case, OneOutput(encoder, "last_hidden_state"), features, names, dynamo=False)


EXPORTERS = {
    "hub_resnet18": partial(timm_classifier, "timm/resnet18.a1_in1k"),
    "hub_resnet50": partial(timm_classifier, "timm/resnet50.a1_in1k"),
    "hub_minilm": published_minilm,
    "hub_vit": vit,
    "hub_distilgpt2": distilgpt2,
    "hub_whisper_encoder": whisper_encoder,
}


def export(name: str, case: Path) -> None:
    EXPORTERS[name](case)
