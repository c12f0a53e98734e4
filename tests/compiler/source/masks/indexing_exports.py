"""Exports indexing expressions with both of PyTorch's exporters, and records what PyTorch computes.

usage: python indexing_exports.py FOLDER

Each FOLDER/EXPORTER_GROUP is a case with an output for each expression. expressions.json gives each one's
text and the rules that must fire on it.
"""

import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

import onnx
import torch

GATHER, PUT, WHERE = "index_to_gather", "index_put_to_mask", "mask_put_to_where"
ZERO, REDUCE, DEFER = "mask_zero", "masked_reduce", "defer_extract"


class Expression(NamedTuple):
    """The rules are for each exporter: none where it writes the fast form itself, None where it fails."""

    text: str
    script: list[str] | None
    dynamo: list[str] | None


def both(text: str, *rules: str) -> Expression:
    return Expression(text, list(rules), list(rules))


GROUPS = {
    "static": [
        Expression("x[few]", [], [GATHER]),
        Expression("x[few, :]", [], [GATHER]),
        Expression("x[:, few]", [], [GATHER]),
        both("x.gather(0, upward[:, None, None].expand(-1, 5, 4))", GATHER),
        Expression("x[m] = 3.0", [], [WHERE]),
        Expression("x[x > 0] = 3.0", [], [WHERE]),
        both("x[m] = 0", ZERO),
        # The older exporter lines a shorter mask up with the last axes, which is wrong.
        Expression("x[rows] = 0", None, [ZERO]),
        both("x[torch.where(m)] = 3.0", WHERE),
        both("x[torch.nonzero(first).squeeze(1)] = 0.0", ZERO),
        Expression("x[:, second] = 3.0", [WHERE], None),
        both("x[m].sum()", REDUCE),
        both("x[m].mean()", REDUCE),
        both("x[x < 1].max()", REDUCE),
        both("x[x > 0].min()", REDUCE),
        both("x[rows].sum()", REDUCE),
        both("x[rows].mean(0)", REDUCE),
        both("x[:, second].sum()", REDUCE),
        both("v[torch.nonzero(first).squeeze(1)].sum()", REDUCE),
        both("x[torch.where(m)].sum()", REDUCE),
        both("x[m].exp().sum()", DEFER, REDUCE),
        both("(x[m] - x[m].mean()).pow(2).sum()", DEFER, REDUCE),
    ],
    "indexed": [
        both("v[few[:1]] = 3.0"),
        both("v[many] = 3.0", PUT),
        both("x[many] = 3.0", PUT),
        both("x[many] = 0.0", PUT, ZERO),
        both("v[many] = torch.full((9,), 3.0)", PUT),
        Expression("x.index_fill(0, upward, 3.0)", [PUT], None),
    ],
    "assigned": [
        both("x[m] = y[m]", WHERE),
        both("x[m] = x[m].exp()", DEFER, WHERE),
        both("x[m] += 1", DEFER, WHERE),
        both("x[rows] *= 2", DEFER, WHERE),
        both("x[first] = y[first]", WHERE),
        both("v[first] += 1", DEFER, WHERE),
        both("x[first] *= 2", DEFER, WHERE),
        both("v[v > 0] = v[v > 0].sqrt()", DEFER, WHERE),
    ],
    "extracted": [
        both("x[m].exp()", DEFER),
        both("x[m] * y[m]", DEFER),
        both("x[torch.where(m)] + 1", DEFER),
        both("x[rows].sum(1)", DEFER),
        both("x[:, second].abs()", DEFER),
    ],
}


def operands(share: float) -> dict[str, torch.Tensor]:
    """Each mask selects about that share of its places."""
    x, y, v = torch.randn(6, 5, 4), torch.randn(6, 5, 4), torch.randn(6)
    shapes = {"m": (6, 5, 4), "rows": (6, 5), "first": (6,), "second": (5,)}
    indices = {"few": torch.tensor([1, -2, 1]), "many": torch.tensor([0, 2, 2, -1, 4, -4, 0, 2, 4])}
    indices["upward"] = indices["many"] % 6
    masks = {name: torch.rand(shape) < share for name, shape in shapes.items()}
    return {"x": x, "y": y, "v": v} | masks | indices


def names_in(text: str) -> list[str]:
    return sorted(set(re.findall(r"\b(?:[xyvm]|rows|first|second|few|many|upward)\b", text)))


class Expressions(torch.nn.Module):
    """Each expression has inputs of its own, so that no node serves two of them."""

    def __init__(self, texts: list[str]) -> None:
        super().__init__()
        self.functions = []
        for text in texts:
            is_assignment = re.search(r"\] [+*]?= ", text)
            body = (
                f"{text[0]} = {text[0]}.clone(); {text}; return {text[0]}"
                if is_assignment
                else f"return {text}"
            )
            scope = {"torch": torch}
            exec(f"def function({', '.join(names_in(text))}): {body}", scope)
            self.functions.append((scope["function"], len(names_in(text))))

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        rest = iter(inputs)
        return tuple(function(*[next(rest) for _ in range(count)]) for function, count in self.functions)


def export(case: Path, expressions: list[Expression], exporter: str) -> None:
    rules = {
        each.text: getattr(each, exporter) for each in expressions if getattr(each, exporter) is not None
    }
    module = Expressions(list(rules)).eval()
    for number, share in enumerate((0.5, 0.0, 1.0)):
        given, data = operands(share), case / f"test_data_set_{number}"
        inputs = tuple(given[name].clone() for text in rules for name in names_in(text))
        data.mkdir(parents=True)
        for role, tensors in (("input", inputs), ("output", module(*inputs))):
            for index, tensor in enumerate(tensors):
                onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy()), data / f"{role}_{index}.pb")
        if number == 0:
            torch.onnx.export(module, inputs, case / "model.onnx", dynamo=exporter == "dynamo")
    (case / "expressions.json").write_text(json.dumps(rules))


if __name__ == "__main__":
    torch.manual_seed(0)
    for group, members in GROUPS.items():
        for kind in ("script", "dynamo"):
            export(Path(sys.argv[1]) / f"{kind}_{group}", members, kind)
