"""Exports the networks whose sizes a run chooses. It runs in the `exporters` environment, for zoo.fetch.

usage: python -m zoo.open_exports NAME FOLDER
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import onnx  # noqa: F401 (first, so that its newer libstdc++ is the one that is loaded)
import torch
from torch import Tensor, nn
from torchvision.models import detection

from zoo.exporters import seeded, unet


class OddUNet(unet.UNet):
    """Pads each enlarged map to its skip's size, as U-Nets for any size do."""

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.encoders[0](image), []
        for encoder in self.encoders[1:]:
            skips.append(x)
            x = encoder(nn.functional.max_pool2d(x, 2))
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x, skip = up(x), skips.pop()
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = nn.functional.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
            x = decoder(torch.cat([x, skip], dim=1))
        return self.head(x)


class Tagger(nn.Module):
    """Two layers of a bidirectional LSTM over a whole utterance."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 256, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(512, 32)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.lstm(frames)[0]).log_softmax(-1)


def write(folder: Path, model: nn.Module, x: Tensor, name: str, axes: dict[int, str]) -> None:
    options = {"input_names": [name], "dynamic_axes": {name: axes}, "opset_version": 17, "dynamo": False}
    torch.onnx.export(model.eval(), (x,), folder / "model.onnx", **options)


def odd_unet(folder: Path) -> None:
    model, image = OddUNet().eval(), torch.randn(1, 3, 67, 91)
    seeded.perturb_batch_norms(model)
    seeded.scale_to_unit_variance(model, (image,))
    write(folder, model, image, "image", {2: "height", 3: "width"})


def tagger(folder: Path) -> None:
    write(folder, Tagger(), torch.randn(1, 9, 80), "frames", {1: "time"})


def detector(make: partial[nn.Module], folder: Path) -> None:
    write(folder, make(weights=None, weights_backbone=None), torch.rand(1, 3, 320, 320), "images", {})


def wav2vec2(folder: Path) -> None:
    import transformers

    from zoo.exporters import hub

    files = hub.download("facebook/wav2vec2-base-960h", "config.json", "model.safetensors")
    model = hub.OneOutput(transformers.Wav2Vec2ForCTC.from_pretrained(files), "logits")
    write(folder, model, torch.randn(1, 4000), "sound", {1: "samples"})


def kokoro(folder: Path) -> None:
    from zoo.exporters import hub

    files = hub.download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    shutil.copyfile(files / "onnx" / "model.onnx", folder / "model.onnx")


def piper(folder: Path) -> None:
    from zoo.exporters import hub

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = hub.download("rhasspy/piper-voices", voice, f"{voice}.json")
    shutil.copyfile(files / voice, folder / "model.onnx")
    shutil.copyfile(files / f"{voice}.json", folder / "voice.json")


EXPORTERS = {
    "odd_unet": odd_unet,
    "tagger": tagger,
    "faster_rcnn": partial(
        detector, partial(detection.fasterrcnn_mobilenet_v3_large_320_fpn, box_score_thresh=0.01)
    ),
    "ssdlite": partial(detector, partial(detection.ssdlite320_mobilenet_v3_large)),
    "hub_wav2vec2": wav2vec2,
    "hub_kokoro": kokoro,
    "hub_piper": piper,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    Path(sys.argv[2]).mkdir()
    EXPORTERS[sys.argv[1]](Path(sys.argv[2]))
