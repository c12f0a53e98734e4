"""Exports detectors' tails with both of PyTorch's exporters, into the folder that it is given.

It runs in the exporters' environment. Every tail takes boxes [N, 4] and scores [N, classes].
"""

import sys
from pathlib import Path

import torch
from torchvision import ops

BOXES, CLASSES = 60, 3


class OneClass(torch.nn.Module):
    def forward(self, boxes: torch.Tensor, scores: torch.Tensor) -> tuple[torch.Tensor, ...]:
        best, labels = scores.max(1)
        sure = best > 0.5
        boxes, best, labels = boxes[sure], best[sure], labels[sure]
        kept = ops.nms(boxes, best, 0.4)[:10]
        return torch.cat([boxes[kept], best[kept, None], labels[kept, None].float()], 1), kept


class ManyClasses(torch.nn.Module):
    def forward(self, boxes: torch.Tensor, scores: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = (scores > 0.5).nonzero()
        rows, labels = found[:, 0], found[:, 1]
        boxes, scores = ops.clip_boxes_to_image(boxes[rows], (90, 90)), scores[rows, labels]
        large = (boxes[:, 2:] - boxes[:, :2]).amin(1) >= 8
        boxes, scores, labels = boxes[large], scores[large], labels[large]
        if torch.compiler.is_exporting():
            # batched_nms branches on the count in Python, which only the tracing exporter can pass.
            offsets = labels.to(boxes) * (boxes.max() + 1)
            kept = ops.nms(boxes + offsets[:, None], scores, 0.4)
        else:
            kept = ops.batched_nms(boxes, scores, labels, 0.4)
        return boxes[kept], scores[kept], labels[kept]


def main(folder: Path) -> None:
    torch.manual_seed(0)
    corners = torch.rand(BOXES, 2) * 60
    example = (torch.cat([corners, corners + 30], 1), torch.rand(BOXES, CLASSES))
    for name, tail in {"one_class": OneClass(), "many_classes": ManyClasses()}.items():
        for exporter in ("tracing", "dynamo"):
            path = folder / f"{name}_{exporter}.onnx"
            torch.onnx.export(tail.eval(), example, path, dynamo=exporter == "dynamo", external_data=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
