"""Trains the digit classifier, and writes model.onnx, sample.npy and sample_label.txt beside this file.

usage: "$(tests/support/setup/environment exporters)/bin/python" models/digits/train.py
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

FOLDER = Path(__file__).parent
EPOCHS = 30
FULL_INK = 16


def make_network() -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 16, 3, padding=1, bias=False),
            norm1=nn.BatchNorm2d(16),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(16, 32, 3, padding=1, bias=False),
            norm2=nn.BatchNorm2d(32),
            relu2=nn.ReLU(),
            pool=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            classifier=nn.Linear(32 * 4 * 4, 10),
        )
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    batches = DataLoader(TensorDataset(images, labels), batch_size=32, shuffle=True)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for batch, truth in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), truth).backward()
            optimizer.step()
            schedule.step()


def export(network: nn.Module, sample: Tensor) -> None:
    torch.onnx.export(
        network,
        (sample,),
        FOLDER / "model.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,  # Leaves the batch normalisations for ingot to fold.
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = (digits.images[:, None] / FULL_INK).astype(np.float32)
    parts = train_test_split(images, digits.target, test_size=0.2, stratify=digits.target, random_state=0)
    training_images, held_out_images, training_labels, held_out_labels = map(torch.from_numpy, parts)

    network = make_network()
    train(network, training_images, training_labels)
    network.add_module("softmax", nn.Softmax(1))
    network.eval()
    right = int((network(held_out_images).argmax(1) == held_out_labels).sum())
    print(f"{right} of {len(held_out_labels)} held-out images are classified correctly")

    sample = held_out_images[:1]
    export(network, sample)
    np.save(FOLDER / "sample.npy", sample.numpy())
    (FOLDER / "sample_label.txt").write_text(f"{int(held_out_labels[0])}\n")


if __name__ == "__main__":
    main()
