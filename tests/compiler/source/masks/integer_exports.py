"""Exports integer work and searches with both of PyTorch's exporters, and records what PyTorch computes.

usage: python integer_exports.py FOLDER

Each FOLDER/EXPORTER is a case with an output for each expression. rules.json names the rule that must
fire on each.
"""

import json
import sys
from pathlib import Path

import onnx
import torch


def shorts() -> torch.Tensor:
    return torch.randint(-(2**15), 2**15, (6, 37), dtype=torch.int16)


def scores() -> torch.Tensor:
    return torch.randn(21, 37).round()


def expressions() -> list[tuple]:
    """The rule, the function and its arguments. torch.equal gives a Python bool, which no export keeps."""
    same, pixels = shorts(), shorts().to(torch.uint8)
    return [
        ("widen_dtype", lambda a, b: a * b, shorts(), shorts()),
        ("widen_dtype", lambda a, b: a == b, same, same.abs()),
        ("widen_dtype", lambda a, b: (a == b).all(), same.clone(), same.clone()),
        ("widen_dtype", lambda a, b: (a == b).all(), same.clone(), same.abs()),
        ("widen_dtype", lambda a, b: (a > b).any(1), shorts(), shorts()),
        ("widen_dtype", lambda a: (255 - a).float() / 255, pixels),
        ("narrow_index", lambda n: torch.arange(37) < n[:, None], torch.tensor([0, 20, 2**40, -(2**40)])),
        ("narrow_index", lambda ids: ids != 0, torch.tensor([0, 5, 2**32] * 7)),
        ("narrow_index", lambda ids: ids.clamp(0, 9) * 3, torch.tensor([-4, 5, 2**32] * 7)),
        ("narrow_index", lambda x: x.argmax(1) * 2 + 1, scores()),
        ("narrow_index", lambda x: (x > 0).sum(1), scores()),
        ("narrow_index", lambda x, i: x.gather(1, i), scores(), torch.randint(0, 37, (21, 9))),
        ("vector_argmin", lambda x: x.argmin(), scores()),
        ("vector_argmin", lambda x: x.argmin(0), scores()),
        ("vector_argmin", lambda x: x.min(1).indices, scores()),
        ("vector_argmin", lambda x: x.argmax(1).to(torch.uint8), scores()),
    ]


class Expressions(torch.nn.Module):
    def __init__(self, members: list[tuple]) -> None:
        super().__init__()
        self.functions = [(function, len(arguments)) for _, function, *arguments in members]

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        rest = iter(inputs)
        return tuple(function(*[next(rest) for _ in range(count)]) for function, count in self.functions)


def export(case: Path, exporter: str) -> None:
    members, data = expressions(), case / "test_data_set_0"
    module, inputs = Expressions(members).eval(), tuple(each for member in members for each in member[2:])
    data.mkdir(parents=True)
    for role, tensors in (("input", inputs), ("output", module(*inputs))):
        for index, tensor in enumerate(tensors):
            onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy()), data / f"{role}_{index}.pb")
    torch.onnx.export(module, inputs, case / "model.onnx", dynamo=exporter == "dynamo")
    (case / "rules.json").write_text(json.dumps([member[0] for member in members]))


if __name__ == "__main__":
    torch.manual_seed(0)
    for kind in ("script", "dynamo"):
        export(Path(sys.argv[1]) / kind, kind)
