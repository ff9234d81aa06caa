"""The limits of docs/limits.md: input at a limit is taken, and input past it is refused with the limit's value."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tflite_writer
from cli import models
from cli.driver import only_in_full
from cli.models import port, write
from onnx import TensorProto, helper, numpy_helper

MIB = 1 << 20
FACTORS = {
    f"q.lora_{side}.weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [start, start + 4]}
    for side, start in (("A", 0), ("B", 4))
}


def padded(path: str, start: bytes, size: int) -> Path:
    """The rest is a hole, so a reader that looked at it before the size would fail in another way."""
    os.truncate(write(path, start), size)
    return Path(path)


def onnx_ports(count: int) -> tuple:
    inputs = [port(f"x{i}", "f4", []) for i in range(count)]
    return "inspect", models.save([], inputs, inputs[:1])


def onnx_subgraphs(depth: int) -> tuple:
    model = helper.make_model(helper.make_graph([], "g", [port("x", "f4", [])], [port("x", "f4", [])]))
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "innermost"
    return "inspect", write("model.onnx", model.SerializeToString())


def onnx_files(count: int) -> tuple:
    weights = [TensorProto(name=str(i), data_type=TensorProto.FLOAT, data_location=1) for i in range(count)]
    for weight in weights:
        weight.external_data.add(key="location", value=weight.name)
    graph = helper.make_graph([], "g", [], [port("0", "f4", [])], weights)
    return "inspect", write("model.onnx", helper.make_model(graph).SerializeToString())


def onnx_scales(ports: int, each: int) -> tuple:
    nodes = [helper.make_node("DequantizeLinear", [f"x{i}", "scale"], [f"y{i}"], axis=0) for i in range(ports)]
    inputs = [port(f"x{i}", "i1", [each]) for i in range(ports)]
    scale = numpy_helper.from_array(np.ones(each, "f4"), "scale")
    return "inspect", models.save(nodes, inputs, [port("y0", "f4", [each])], [scale])


def tflite(shape: list[int], name: str = "x", entries: int = 1) -> tuple:
    graphs = [tflite_writer.Graph(f"e{i}").tensor("x y", shape).ports(f"{name}=x", "y") for i in range(entries)]
    graphs[0].node("RELU", "x", "y")
    return "inspect", write("model.tflite", tflite_writer.serialise(*graphs))


IR_START = b'<?xml version="1.0"?><net name="n" version="11">'


def npy_header(size: int) -> tuple:
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}".ljust(size - 1) + b"\n"
    content = b"\x93NUMPY\x02\x00" + size.to_bytes(4, "little") + header + np.float32(1).tobytes()
    return "run", models.copy("f4", [1]), "--input", write("x.npy", content)


def adapter(config: dict | None = None, header: dict = FACTORS) -> tuple:
    text = json.dumps(header).encode()
    write("adapter_config.json", json.dumps({"peft_type": "LORA", "r": 1, "lora_alpha": 1} | (config or {})))
    return "inspect", write("adapter_model.safetensors", len(text).to_bytes(8, "little") + text + bytes(8))


def with_file(line: tuple, path: str, size: int) -> tuple:
    padded(path, b"{", size)
    return line


def compiled_folder(files: int, folder: str) -> tuple:
    Path("m.mlmodelc", folder).mkdir(parents=True)
    data = write("m.mlmodelc/coremldata.bin", bytes(64))
    for i in range(files):
        os.link(data, Path("m.mlmodelc", folder, str(i)))
    return "compile", "m.mlmodelc"


# Each gives a command line for a value, then the limit, then words of the refusal.
BOUNDARIES = {
    "onnx rank": (lambda n: ("inspect", models.copy("f4", [1] * n)), 32, "the limit is 32"),
    "onnx name": (lambda n: ("inspect", models.copies({"x": ("f4", [1])}, ["y" * n])), 4096, "the limit is 4096"),
    "onnx ports": (onnx_ports, 65536, "more than 65536 inputs"),
    "onnx subgraphs": (onnx_subgraphs, 33, "nested more than 100"),
    "tflite rank": (lambda n: tflite([1] * n), 32, "the limit is 32"),
    "tflite name": (lambda n: tflite([1], "x" * n), 4096, "the limit is 4096"),
    "npy header": (npy_header, 65536, "the limit is 65536"),
}

# These are tried only past the limit.
EXCESSES = {
    "onnx files": (lambda: onnx_files(65537), "the limit is 65536"),
    "entries": (lambda: tflite([1], entries=4097), "more than 4096 entries"),
    "xml nesting": (lambda: ("inspect", write("m.xml", IR_START + b"<a>" * 100)), "nested more than 100"),
    "xml size": (lambda: ("inspect", padded("m.xml", IR_START + b" " * 8192, 1024 * MIB + 1)), "the limit is 1 GiB"),
    "safetensors header": (
        lambda: ("inspect", padded("a.safetensors", (64 * MIB + 1).to_bytes(8, "little") + b'{"', 65 * MIB)),
        f"the limit is {64 * MIB}",
    ),
    "tensor name": (lambda: adapter(header={"x" * 4097: FACTORS["q.lora_A.weight"]}), "the limit is 4096"),
    "adapter config": (lambda: with_file(adapter(), "adapter_config.json", 16 * MIB + 1), f"the limit is {16 * MIB}"),
    "adapter map": (
        lambda: with_file(("inspect", models.linear(), "--lora", adapter()[1], "--lora-map", "m"), "m", 64 * MIB + 1),
        f"more than {64 * MIB} bytes",
    ),
    "genai config": (
        lambda: with_file(("run", models.linear(), "--random"), "genai_config.json", 256 * MIB + 1),
        f"the limit is {256 * MIB}",
    ),
    "json nesting": (
        lambda: ("inspect", write("a.safetensors", (8192).to_bytes(8, "little") + b'{"a":'.ljust(8192, b"["))),
        "maximum parsing depth",
    ),
    "onnx scales": (lambda: onnx_scales(65, 1 << 14), "the limit of 1048576"),
    "folder files": (lambda: compiled_folder(4096, "d"), "more than 4096 files"),
    "folder path": (lambda: compiled_folder(1, "d" * 201), "more than 200 bytes"),
}


SLOW_TO_WRITE = {"onnx ports", "onnx files", "entries", "folder files"}


def cases(table: dict) -> list:
    return [pytest.param(name, marks=[only_in_full] if name in SLOW_TO_WRITE else []) for name in table]


@pytest.mark.parametrize("name", cases(BOUNDARIES))
def test_the_limit_is_taken_and_one_more_is_refused(rabbet, name):
    make, limit, words = BOUNDARIES[name]
    rabbet(*make(limit))
    assert words in rabbet.error(*make(limit + 1))


@pytest.mark.parametrize("name", cases(EXCESSES))
def test_excess_is_refused(rabbet, name):
    make, words = EXCESSES[name]
    assert words in rabbet.error(*make())


def test_too_many_patterns_make_an_adapter_that_cannot_be_applied(rabbet):
    line = adapter({"rank_pattern": {f"k{i}": 1 for i in range(65537)}})
    assert "the limit is 65536" in rabbet.json(*line)["obstacle"]
