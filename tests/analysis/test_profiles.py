"""Operators' times, watched tensors and traces."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli.driver import USAGE, assert_same
from cli.models import port, save, write
from onnx import helper, numpy_helper
from tflite_models import increment
from tflite_writer import serialise

ODD_NAME = 'product "\\ \x1b[31m\u00e9'
SQUARE = np.random.default_rng(0).integers(-3, 3, (128, 128)).astype("f4")


def chain(name="product"):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["inner"], name),
        helper.make_node("Softmax", ["inner"], ["y"], "last"),
    ]
    write("x.npy", SQUARE)
    ports = [port("x", "f4", [128, 128])], [port("y", "f4", [128, 128])]
    return save(nodes, *ports, [numpy_helper.from_array(SQUARE, "w")]), "--input", "x.npy"


def test_a_profile_lists_operators_costliest_first(rabbet, backend):
    rows = rabbet.json("bench", *chain(), "--backend", backend, "--profile", "--runs", 3)["operators"]
    assert "Softmax" in [row["op"] for row in rows] and {row["device"] for row in rows} == {"cpu"}
    assert [row["ms"] for row in rows] == sorted((row["ms"] for row in rows), reverse=True) and rows[0]["ms"] > 0


def test_litert_has_a_profile_too(rabbet):
    model = write("model.tflite", serialise(increment([65536]).ports("x", "y")))
    [row] = rabbet.json("bench", model, "--profile", "--runs", 3)["operators"]
    assert "add" in row["op"].lower() and row["ms"] > 0


def test_a_trace_has_the_stages_and_the_operators_inside_their_run(rabbet):
    rabbet("run", *chain(), "--no-rewrite", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    by_name = {event["name"]: event for event in events}
    assert by_name.keys() >= {"lookup", "load", "run", "product", "last"}
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    run, last = by_name["run"], by_name["last"]
    assert run["ts"] <= last["ts"] and last["ts"] + last["dur"] <= run["ts"] + run["dur"]


def test_a_name_from_the_model_stays_text(rabbet, backend):
    result = rabbet("bench", *chain(ODD_NAME), "--backend", backend, "--profile", "--runs", 2, "--trace", "trace.json")
    assert "\x1b" not in result.out + result.err and "[31m" in result.out
    assert any(ODD_NAME in event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"])


@pytest.mark.parametrize("name", ["inner", "y"])
def test_a_watched_tensor_is_an_output(rabbet, backend, name):
    outputs = rabbet.outputs(*chain(), "--backend", backend, "--watch", "inner", "--watch", name)
    assert list(outputs) == ["y", "inner"]
    assert_same(outputs["inner"], SQUARE @ SQUARE)


def test_a_tensor_that_is_not_there_cannot_be_watched(rabbet):
    assert "'missing'" in rabbet.error("run", *chain(), "--watch", "missing")


def test_a_name_that_is_not_utf8_does_not_fail_a_profiled_run(rabbet):
    model, *inputs = chain()
    write(model, model.read_bytes().replace(b"product", b"pro\xffuct"))
    assert "pro?uct" in rabbet("bench", model, *inputs, "--profile", "--runs", 2).out


def test_a_trace_replaces_only_a_trace(rabbet):
    for _ in range(2):
        rabbet("run", *chain(), "--trace", "trace.json")
    assert "would overwrite" in rabbet.error("run", *chain(), "--trace", "x.npy", code=USAGE)
