"""Autoware's SceneSeg, with the tensor names of its published checkpoint."""

from itertools import pairwise
from typing import NamedTuple

import torchvision
from torch import Tensor, nn
from torch.nn.functional import gelu


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = torchvision.models.efficientnet_b0().features

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.encoder]


class Context(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Linear(a, b) for a, b in pairwise([1280, 800, 800, 200])]
        layers += [nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise([1, 128, 256, 512, 1280])]
        for index, layer in enumerate(layers):
            self.add_module(f"context_layer_{index}", layer)

    def forward(self, x: Tensor) -> Tensor:
        first, second, third, *convs = self.children()
        gate = third(gelu(second(gelu(first(x.mean((2, 3))))))).sigmoid().reshape(1, 1, 10, 20)
        for conv in convs:
            gate = gelu(conv(gate))
        return gate * x + x


class Channels(NamedTuple):
    """Of one up-block."""

    entry: int
    skip: int
    middle: int
    out: int


class Decoder(nn.Module):
    """Up-blocks by their number in the checkpoint, then a classifier if there are classes."""

    def __init__(self, blocks: dict[int, Channels], classes: int = 0) -> None:
        super().__init__()
        self.numbers, self.classes = list(blocks), classes
        for n, (entry, skip, middle, out) in blocks.items():
            self.add_module(f"upsample_layer_{n}", nn.ConvTranspose2d(entry, entry, 2, 2))
            if skip:
                self.add_module(f"skip_link_layer_{n}", nn.Conv2d(skip, entry, 1))
            self.add_module(f"decode_layer_{2 * n}", nn.Conv2d(entry, middle, 3, padding=1))
            self.add_module(f"decode_layer_{2 * n + 1}", nn.Conv2d(middle, out, 3, padding=1))
        if classes:
            self.decode_layer_10 = nn.Conv2d(out, classes, 3, padding=1)

    def forward(self, x: Tensor, skips: list[Tensor | None]) -> Tensor:
        layer = self.get_submodule
        for n, skip in zip(self.numbers, skips, strict=True):
            x = layer(f"upsample_layer_{n}")(x)
            if skip is not None:
                x = x + layer(f"skip_link_layer_{n}")(skip)
            x = gelu(layer(f"decode_layer_{2 * n}")(x))
            x = gelu(layer(f"decode_layer_{2 * n + 1}")(x))
        return self.decode_layer_10(x) if self.classes else x


class SceneSeg(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.Backbone, self.SceneContext = Backbone(), Context()
        self.SceneNeck = Decoder(
            {0: Channels(1280, 80, 768, 768), 1: Channels(768, 40, 512, 512), 2: Channels(512, 24, 512, 256)}
        )
        self.SceneSegHead = Decoder({3: Channels(256, 32, 256, 128), 4: Channels(128, 0, 128, 64)}, classes=3)

    def forward(self, x: Tensor) -> Tensor:
        maps = self.Backbone(x)
        x = self.SceneNeck(self.SceneContext(maps[8]), [maps[4], maps[3], maps[2]])
        return self.SceneSegHead(x, [maps[0], None])
