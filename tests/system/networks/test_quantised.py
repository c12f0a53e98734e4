"""Quantised networks run in integers, stay small, and give what the operators' text gives."""

import pytest

import zoo
from system.networks.builds import FASTEST_TARGET, build_case, for_networks
from zoo import quantised
from zoo.skipping import fetch_or_skip

PRODUCTS = {"Conv", "Gemm", "MatMulInteger"}


@for_networks("kws", "resnet18", "mobilenet_v2", "efficientnet_b0", "shufflenet_v2", "unet", "hub_minilm")
@pytest.mark.long(but_one_in=4)
def test_a_quantised_network(name, tmp_path):
    case = quantised.make(fetch_or_skip(name), tmp_path / "case")
    build = build_case(case, FASTEST_TARGET, tmp_path)
    outputs = build.run()
    assert quantised.cosine(outputs, zoo.read_outputs(case)) >= 0.995
    assert [each.tobytes() for each in build.run(threads=2)] == [each.tobytes() for each in outputs]
    assert build.manifest["memory"]["weight_bytes"] <= 1.15 * (case / "model.onnx").stat().st_size
    dtypes = {node["dtype"] for node in build.manifest["nodes"] if node["op"] in PRODUCTS}
    assert dtypes and dtypes <= {"int8", "uint8"}
