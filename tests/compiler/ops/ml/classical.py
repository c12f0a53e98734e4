"""Graphs with nodes of ai.onnx.ml, and a range on their rows."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, helper

from ranged import Ranged

DOMAIN = "ai.onnx.ml"
SIZES = [{"rows": 1}, {"rows": 19}, {"rows": 40}]


class Classical(Ranged):
    def __init__(self) -> None:
        super().__init__(rows=(1, 40))

    def floats(self, count: int) -> list[float]:
        return self.random(count).tolist()

    def drawn(self, values: Sequence[float], columns: int = 4, dtype: type = np.float32) -> str:
        """An input with only these values."""
        pool = np.array(values, dtype)
        return self.tensor("rows", columns, fill=lambda shape, _: self.generator.choice(pool, shape))

    def ml(self, op: str, *inputs: str, results: int = 1, **attributes: object) -> list[str]:
        return self.op_with_outputs(op, results, *inputs, domain=DOMAIN, **attributes)

    def ml_case(self, op: str, *inputs: str, **attributes: object) -> None:
        self.output(*self.ml(op, *inputs, results=1 + op.endswith("Classifier"), **attributes))

    def _model(self, inputs: dict, constants: dict, outputs: Sequence[str]) -> ModelProto:
        model = super()._model(inputs, constants, outputs)
        model.opset_import.append(helper.make_opsetid(DOMAIN, 4))
        return model
