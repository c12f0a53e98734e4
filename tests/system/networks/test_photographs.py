"""Trained ResNets from huggingface.co give ONNX Runtime's top five classes on real photographs."""

import numpy as np
import onnxruntime
import pytest

from system.networks.builds import for_networks
from system.networks.photographs import photographs, prepare

IMAGENET_CATS = range(281, 286)
IMAGENET_ESPRESSO = 967


def top_five(outputs):
    (logits,) = outputs
    return np.argsort(-logits[0])[:5].tolist()


@for_networks("hub_resnet18", "hub_resnet50")
@pytest.mark.long(but_one_in=2)
def test_top_five_are_onnx_runtimes(built, name):
    build = built(name)
    session = onnxruntime.InferenceSession(build.case / "model.onnx")
    images = {subject: prepare(pixels) for subject, pixels in photographs().items()}
    ours = {subject: top_five(build.run([image])) for subject, image in images.items()}
    assert ours == {
        subject: top_five(session.run(None, {"image": image})) for subject, image in images.items()
    }

    # The engines would also agree on untrained weights or on wrongly prepared images.
    assert ours["cat"][0] in IMAGENET_CATS
    assert ours["coffee"][0] == IMAGENET_ESPRESSO
