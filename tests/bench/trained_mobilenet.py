"""Exports timm's trained MobileNetV2. Runs with the exporters.

usage: trained_mobilenet.py FOLDER
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from zoo.exporters.hub import timm_classifier

Path(sys.argv[1]).mkdir()
timm_classifier("timm/mobilenetv2_100.ra_in1k", Path(sys.argv[1]))
