"""Prints the folders of the named networks, or of all, after exporting those that need it.

usage: PYTHONPATH=tests/support "$(tests/support/setup/environment oracles)/bin/python" -m zoo [NAME...]
"""

import sys

import zoo

for name in sys.argv[1:] or zoo.NAMES:
    print(zoo.fetch(name), flush=True)
