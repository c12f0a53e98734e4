"""Saves a model as ONNX Runtime's graph optimiser leaves it."""

from pathlib import Path

import onnxruntime


def save_extended(model: Path, path: Path) -> Path:
    """At the highest level whose result suits every CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", path.name + ".data"
    )
    onnxruntime.InferenceSession(model, options)
    return path
