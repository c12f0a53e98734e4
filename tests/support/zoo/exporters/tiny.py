"""Networks of microcontroller size, whose time goes to overheads as much as to arithmetic."""

from torch import nn


def keyword_spotter() -> nn.Module:
    def unit(conv: nn.Conv2d) -> list[nn.Module]:
        return [conv, nn.BatchNorm2d(64), nn.ReLU()]

    layers = unit(nn.Conv2d(1, 64, (10, 4), 2, (5, 1)))
    for _ in range(4):
        layers += unit(nn.Conv2d(64, 64, 3, padding=1, groups=64)) + unit(nn.Conv2d(64, 64, 1))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12), nn.Softmax(1))


def policy() -> nn.Module:
    return nn.Sequential(
        nn.Linear(48, 128), nn.ELU(), nn.Linear(128, 128), nn.ELU(), nn.Linear(128, 12), nn.Tanh()
    )
