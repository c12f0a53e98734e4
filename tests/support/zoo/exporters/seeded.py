"""Exports networks with seeded random weights, which are also saved as weights.safetensors.

Timings are those of the trained networks; accuracy figures are not.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision import models

from zoo.exporters import lstm, minilm, sceneseg, tiny, unet
from zoo.exporters.reference import write_test_data

Inputs = tuple[Tensor, ...]


def noise(*shape: int) -> Callable[[], Inputs]:
    return lambda: (torch.randn(1, *shape),)


NETWORKS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Inputs]]] = {
    "resnet18": (models.resnet18, noise(3, 224, 224)),
    "resnet50": (models.resnet50, noise(3, 224, 224)),
    "mobilenet_v2": (models.mobilenet_v2, noise(3, 224, 224)),
    "efficientnet_b0": (models.efficientnet_b0, noise(3, 224, 224)),
    "kws": (tiny.keyword_spotter, noise(1, 49, 10)),
    "policy": (tiny.policy, noise(48)),
    "minilm": (minilm.MiniLM, minilm.padded_tokens),
    "sceneseg": (sceneseg.SceneSeg, noise(3, 320, 640)),
    "unet": (unet.UNet, noise(3, 256, 256)),
    # The usual first scale of a block, 1e-6, would hide the block's errors.
    "convnext_tiny": (partial(models.convnext_tiny, layer_scale=0.3), noise(3, 224, 224)),
    "shufflenet_v2": (models.shufflenet_v2_x1_0, noise(3, 224, 224)),
    "lstm": (lstm.StreamingLstm, lstm.frame_and_state),
}


@torch.no_grad()
def perturb_batch_norms(model: nn.Module) -> None:
    """A fresh batch normalisation is the identity, which would hide a wrong folding."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                statistic.add_(0.1 * torch.randn_like(statistic))


@torch.no_grad()
def scale_to_unit_variance(model: nn.Module, inputs: Inputs) -> None:
    """Rescales each layer, in running order, so that activations neither vanish nor overflow."""

    def rescale(layer: nn.Module, _inputs: Inputs, output: Tensor) -> Tensor:
        scale = 1 / output.std()
        for parameter in layer.parameters():
            parameter.mul_(scale)
        return output * scale

    kinds = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
    hooks = [layer.register_forward_hook(rescale) for layer in model.modules() if isinstance(layer, kinds)]
    model(*inputs)
    for hook in hooks:
        hook.remove()


def export(name: str, case: Path) -> None:
    make_model, make_inputs = NETWORKS[name]
    torch.manual_seed(0)
    model, inputs = make_model().eval(), make_inputs()
    perturb_batch_norms(model)
    scale_to_unit_variance(model, inputs)

    feed = {f"input{index}": tensor.numpy() for index, tensor in enumerate(inputs)}
    torch.onnx.export(
        model,
        inputs,
        case / "model.onnx",
        input_names=list(feed),
        output_names=["output"],
        opset_version=17,
        dynamo=False,
    )
    safetensors.torch.save_file(model.state_dict(), case / "weights.safetensors")
    write_test_data(case, feed)
