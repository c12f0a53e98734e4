"""Times ingot ($INGOT, by default build/ingot), ONNX Runtime, OpenVINO, ncnn and emx-onnx-cgen in float32.

It prints Markdown tables, then the targets that are missed; with any, the exit status is 1.
The first run on a model converts it for the last two, which may take minutes.
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

from bench import arguments, chart, fma_peak, table, targets
from bench.contest import LONG_ROUNDS, ROUNDS, Contest

DEFAULT_NAMES = [
    "sceneseg",
    "resnet18",
    "resnet50",
    "efficientnet_b0",
    "mobilenet_v2",
    "minilm",
    "kws",
    "policy",
    "unet",
    "convnext_tiny",
    "shufflenet_v2",
    "lstm",
    "swin_t",
    "hub_dinov2",
    "hub_detr",
    "hub_whisper_encoder",
]


def new_file(text: str) -> Path:
    """Refuses now what would fail after minutes of work."""
    if Path(text).is_dir() or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file in an existing folder")
    return Path(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=lambda text: text if text == "all" else arguments.model_name(text),
        default=["all"],
        help="a zoo name, a folder with model.onnx and test_data_set_0, "
        f"or all (the default), which is {' '.join(DEFAULT_NAMES)}",
    )
    rounds = f"{ROUNDS}, or {LONG_ROUNDS} where a call takes seconds"
    arguments.add_timing(parser, threads=[1, 2], rounds=rounds, seconds=0.15)
    parser.add_argument("--runtimes_only", action="store_true", help="leave out ncnn and emx-onnx-cgen")
    parser.add_argument("--chart", metavar="FILE.svg", type=new_file, help="draw the speed-ups")
    parser.add_argument("--json", metavar="FILE", type=new_file, help="keep the figures of every round")
    return parser.parse_intermixed_args()


def benchmark(options: argparse.Namespace) -> None:
    names = [name for given in options.names for name in (DEFAULT_NAMES if given == "all" else [given])]
    cases, models = list(map(arguments.case_folder, names)), []
    with tempfile.TemporaryDirectory() as scratch:
        peak_program = fma_peak.build(Path(scratch))
        print(table.times_header(), flush=True)
        for case in cases:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                models.append(Contest(case, options, Path(folder)).play(peak_program))
            for threads in options.threads:
                print(table.times_row(models[-1], threads), flush=True)
    print(f"\n{table.summary(models)}\n\n{table.legend(options.seconds)}")
    if options.json:
        options.json.write_text(json.dumps(list(map(dataclasses.asdict, models)), indent=1) + "\n")
    if options.chart:
        options.chart.write_text(chart.draw(models))
    targets.judge(targets.of_models(models))


if __name__ == "__main__":
    arguments.run(benchmark, parse_options())
