"""Compiles neural networks to C, and runs them as ONNX Runtime's InferenceSession does.

model = ingot.compile("net.onnx", dim={"length": "1..512"})
outputs = model.run(None, {"tokens": tokens})
"""

from ingot._compile import compile
from ingot._errors import BuildError, Error, InputError, LoadError, RunError
from ingot._model import Model, load
from ingot._ports import NodeArg

__all__ = [
    "BuildError",
    "Error",
    "InputError",
    "LoadError",
    "Model",
    "NodeArg",
    "RunError",
    "compile",
    "load",
]
