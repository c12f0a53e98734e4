"""Trained transformers from huggingface.co give ONNX Runtime's outputs, and take the tuned path."""

import pytest

import zoo
from system.networks.builds import for_networks

TRANSFORMERS = ("hub_minilm", "hub_vit", "hub_distilgpt2", "hub_whisper_encoder")


@for_networks(*TRANSFORMERS)
@pytest.mark.long(but_one_in=4)
def test_outputs_match_onnx_runtime_on_any_number_of_threads(built, name):
    build = built(name)
    alone, shared = build.run(), build.run(threads=3)
    assert zoo.relative_error(alone, zoo.read_outputs(build.case)) <= 1e-3
    assert [output.tobytes() for output in alone] == [output.tobytes() for output in shared]


@for_networks(*TRANSFORMERS)
@pytest.mark.long(but_one_in=4)
def test_each_attention_is_one_kernel_and_no_kernel_only_transposes(built, name):
    manifest = built(name).manifest
    op_of = {node["name"]: node["op"] for node in manifest["nodes"]}
    kernels = [([op_of[node] for node in kernel["nodes"]], kernel["tier"]) for kernel in manifest["kernels"]]
    attentions = [ops for ops, _ in kernels if "Softmax" in ops]
    assert len(attentions) == list(op_of.values()).count("Softmax") > 0
    assert all(ops.count("MatMul") == 2 for ops in attentions)
    assert not [ops for ops, _ in kernels if ops and set(ops) <= {"Transpose", "Reshape"}]
    assert not [ops for ops, tier in kernels if tier == "scalar" and ops != ["Cast"]]
