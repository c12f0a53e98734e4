"""Gives SceneSeg's class maps from PyTorch. It runs with the exporters, from the tests folder.

usage: python -m compiler.options.sceneseg_in_pytorch WEIGHTS.safetensors INPUTS.npy CLASSES.npy
"""

import sys

import numpy as np
import safetensors.torch
import torch

from zoo.exporters.sceneseg import SceneSeg

weights, inputs, classes = sys.argv[1:]
model = SceneSeg().eval()
model.load_state_dict(safetensors.torch.load_file(weights))
with torch.no_grad():
    maps = [model(torch.from_numpy(image)[None])[0].argmax(0).numpy() for image in np.load(inputs)]
np.save(classes, np.stack(maps))
