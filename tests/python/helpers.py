"""Models and scripts for the tests of the Python package."""

import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import ROOT, Command, output_of
from onnx import helper, numpy_helper

from adapter import peft_folder

needs_fast_products = pytest.mark.skipif(
    not {"avx2", "asimddp"} & set(Path("/proc/cpuinfo").read_text().split()),
    reason="this CPU leaves products and attention to the vendor",
)


def operators_of(model, *flags) -> list[str]:
    """The operators that run on ONNX Runtime, sorted, as a profile names them."""
    report = Command(Path.cwd()).json("bench", model, "--backend=onnxruntime", "--profile", "--runs=1", *flags)
    return sorted(row["op"] for row in report["operators"])


def run_python(source: str, *arguments) -> str:
    return output_of(sys.executable, "-c", textwrap.dedent(source), *arguments)


def benchmark_model(call: str) -> Path:
    """Downloads or exports it once, as ./dev bench does."""
    source = f"from bench.models import *; print({call}.resolve())"
    return Path(output_of(sys.executable, "-c", source, cwd=ROOT).splitlines()[-1])


def accumulator() -> Path:
    """y = state + x, which is also the next state."""
    nodes = [helper.make_node("Add", ["state", "x"], ["new_state"]), helper.make_node("Abs", ["new_state"], ["y"])]
    x, state, y, new_state = (models.port(name, "f4", [2]) for name in ("x", "state", "y", "new_state"))
    return models.save(nodes, [x, state], [y, new_state])


def counter() -> Path:
    """Counts to `n`, which takes as long as the caller likes."""
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Add", ["before", "one"], ["after"])],
        "body",
        [models.port("index", "i8", []), models.port("go", "?", []), models.port("before", "i8", [])],
        [models.port("go_on", "?", []), models.port("after", "i8", [])],
    )
    weights = [
        numpy_helper.from_array(np.array(value), name) for name, value in {"zero": 0, "one": 1, "yes": True}.items()
    ]
    loop = helper.make_node("Loop", ["n", "yes", "zero"], ["count"], body=body)
    return models.save([loop], [models.port("n", "i8", [])], [models.port("count", "i8", [])], weights)


FOREVER = {"n": 2**62}


def layer() -> Path:
    """y = x @ WEIGHTS, named as the module "dense"."""
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name="/dense/MatMul")
    ports = [models.port("x", "f4", ["batch", 3])], [models.port("y", "f4", ["batch", 4])]
    return models.save([node], *ports, [numpy_helper.from_array(models.WEIGHTS, "w")])


def adapter_for_layer(folder: str, module: str = "dense") -> tuple[Path, np.ndarray]:
    """Also gives what it adds to the layer's result for X."""
    tensors, change = peft_folder.product(module, 3, 4)
    return peft_folder.save(tensors, folder), models.X @ change
