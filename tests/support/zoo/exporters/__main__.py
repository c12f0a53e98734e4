"""Exports one network into a new folder.

usage: python -m zoo.exporters NAME FOLDER
"""

import sys
from importlib import import_module
from pathlib import Path

name, case = sys.argv[1], Path(sys.argv[2])
case.mkdir()
# Importing transformers takes longer than most seeded exports do.
import_module("zoo.exporters.hub" if name.startswith("hub_") else "zoo.exporters.seeded").export(name, case)
