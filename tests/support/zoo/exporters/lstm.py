"""A streaming LSTM, as in noise suppression: one frame in, one mask out, and the state on both sides."""

import torch
from torch import Tensor, nn

BINS, HIDDEN, LAYERS = 257, 128, 2


class StreamingLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(BINS, HIDDEN, LAYERS)
        self.mask = nn.Linear(HIDDEN, BINS)

    def forward(self, frame: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, (hidden, cell) = self.lstm(frame, (hidden, cell))
        return torch.sigmoid(self.mask(features)), hidden, cell


def frame_and_state() -> tuple[Tensor, ...]:
    return torch.randn(1, 1, BINS), torch.randn(LAYERS, 1, HIDDEN).tanh(), torch.randn(LAYERS, 1, HIDDEN)
