"""Exports the benchmark's transformers for images. It runs in the `exporters` environment, for zoo.fetch.

usage: python -m zoo.vision_transformers NAME FOLDER
"""

import sys
from pathlib import Path

import onnx  # noqa: F401 (first, so that its newer libstdc++ is the one that is loaded)
import torch
import transformers
from torch import Tensor, nn
from torchvision import models

from zoo.exporters import hub

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class Detections(nn.Module):
    """Each query's scores, then its box."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        found = self.model(pixels)
        return torch.cat([found.logits, found.pred_boxes], dim=-1)


def pixels_for(folder: Path, **options: object) -> Tensor:
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, **options)
    return prepare(hub.photograph(), return_tensors="pt").pixel_values


def swin_t(case: Path) -> None:
    hub.write_case(case, models.swin_t(), torch.randn(1, 3, 224, 224), ("image", "logits"), dynamo=False)


def dinov2(case: Path) -> None:
    folder = hub.download("facebook/dinov2-small", *FILES)
    model = hub.OneOutput(transformers.Dinov2Model.from_pretrained(folder), "last_hidden_state")
    hub.write_case(case, model, pixels_for(folder), ("pixel_values", "last_hidden_state"), dynamo=False)


def detr(case: Path) -> None:
    folder = hub.download("facebook/detr-resnet-50", *FILES)
    model = Detections(transformers.DetrForObjectDetection.from_pretrained(folder))
    pixels = pixels_for(folder, do_resize=False)
    hub.write_case(case, model, pixels, ("pixel_values", "detections"), dynamo=False)


EXPORTERS = {"swin_t": swin_t, "hub_dinov2": dinov2, "hub_detr": detr}

if __name__ == "__main__":
    torch.manual_seed(0)
    Path(sys.argv[2]).mkdir()
    EXPORTERS[sys.argv[1]](Path(sys.argv[2]))
