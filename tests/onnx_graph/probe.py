"""Asking graph_probe about models, and ONNX Runtime about the same ones."""

import json
import os
import tempfile
from pathlib import Path

import onnx
from cli.driver import BUILD, output_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

STRINGS, SEQUENCE = 1, 2


def probe(models: list[onnx.ModelProto]) -> list[dict]:
    """What rabbet infers of each model. Under "written" is the file that it writes back."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.onnx") for index in range(len(models))]
        for path, model in zip(paths, models, strict=True):
            path.write_bytes(model.SerializeToString())
        lines = output_of(BUILD / "tests/onnx_graph_graph_probe", input="\n".join(map(str, paths))).splitlines()
        written = [Path(f"{path}.out").read_bytes() for path in paths]
    return [json.loads(line) | {"written": file} for line, file in zip(lines, written, strict=True)]


def run_on_vendor(model: onnx.ModelProto, inputs: dict) -> dict:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))
