"""Downloads all-MiniLM-L6-v2 as it is published with dynamic quantisation, for zoo.fetch_from."""

import shutil
import sys
from pathlib import Path

from zoo.exporters import hub

FILE = "onnx/model_quantized.onnx"

if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    shutil.copyfile(hub.download("Xenova/all-MiniLM-L6-v2", FILE) / FILE, Path(sys.argv[1], "model.onnx"))
