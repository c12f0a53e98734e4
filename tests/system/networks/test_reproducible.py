"""Two builds in different folders give the same bytes."""

import hashlib
import shutil

from system.networks.builds import FASTEST_TARGET, build_case, for_networks


def hashes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


# kws has its weights in the C file, and efficientnet_b0 beside it.
@for_networks("kws", "efficientnet_b0")
def test_a_build_elsewhere_has_the_same_bytes(built, name, tmp_path):
    first = built(name)
    copied_case = shutil.copytree(first.case, tmp_path / "another place")
    second = build_case(copied_case, FASTEST_TARGET, tmp_path)
    expected = hashes(first.folder)
    assert {"network", "network.c", "manifest.json"} <= expected.keys()
    assert hashes(second.folder) == expected
