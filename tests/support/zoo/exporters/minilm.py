"""A text encoder with the dimensions of MiniLM-L6."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

VOCABULARY = 30522
WIDTH = 384
HEADS = 12


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (
            project(x).view(batch, length, HEADS, -1).transpose(1, 2) for project in (self.q, self.k, self.v)
        )
        scores = (q @ k.transpose(2, 3) / (width // HEADS) ** 0.5 + bias).softmax(-1)
        x = self.norm1(x + self.o((scores @ v).transpose(1, 2).reshape(batch, length, width)))
        return self.norm2(x + self.down(gelu(self.up(x))))


class MiniLM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(512, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(6))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.places(torch.arange(ids.shape[1])))
        bias = (1.0 - mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        for layer in self.layers:
            x = layer(x, bias)
        return x


def padded_tokens() -> tuple[Tensor, Tensor]:
    return torch.randint(VOCABULARY, (1, 128)), (torch.arange(128) < 100).long()[None]
