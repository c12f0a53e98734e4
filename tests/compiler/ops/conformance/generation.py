"""Writes the node tests, which the onnx package has only as code, in the layout of its other backend tests.

usage: python generation.py FOLDER
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node


def serialised(value: object, declared: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    if declared.type.HasField("tensor_type"):
        return numpy_helper.from_array(np.asarray(value), declared.name).SerializeToString()
    convert = (
        numpy_helper.from_list if declared.type.HasField("sequence_type") else numpy_helper.from_optional
    )
    return convert(value, declared.name).SerializeToString()


def write_node_tests(folder: Path) -> None:
    warnings.simplefilter("ignore")  # The cases overflow and divide by 0 on purpose.
    for case in node.collect_testcases():
        graph, place = case.model.graph, folder / case.name
        place.mkdir(parents=True)
        onnx.save(case.model, place / "model.onnx")
        (place / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data_set = place / f"test_data_set_{number}"
            data_set.mkdir()
            for role, values, ports in (("input", inputs, graph.input), ("output", outputs, graph.output)):
                for index, value in enumerate(values):
                    (data_set / f"{role}_{index}.pb").write_bytes(serialised(value, ports[index]))


if __name__ == "__main__":
    write_node_tests(Path(sys.argv[1]))
