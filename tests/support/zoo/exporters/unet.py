"""A U-Net of four levels, with padded convolutions, transposed convolutions and Concat skips."""

from itertools import pairwise

import torch
from torch import Tensor, nn

WIDTHS = (32, 64, 128, 256, 512)
CLASSES = 2


def two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        upwards = list(pairwise(reversed(WIDTHS)))
        self.encoders = nn.ModuleList(two_convolutions(*pair) for pair in pairwise((3, *WIDTHS)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in upwards)
        self.decoders = nn.ModuleList(two_convolutions(*pair) for pair in upwards)
        self.head = nn.Conv2d(WIDTHS[0], CLASSES, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.encoders[0](image), []
        for encoder in self.encoders[1:]:
            skips.append(x)
            x = encoder(nn.functional.max_pool2d(x, 2))
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(torch.cat([up(x), skips.pop()], dim=1))
        return self.head(x)
