"""Blobs from the installed OpenVINO. As a script, it writes the two models that test_sessions.c opens."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cli.models import import_openvino
from executorch.pte import Call, Kernel, Program, scalar, tensor

openvino = import_openvino()
ops = openvino.opset13


def export(model) -> bytes:
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled.export_model().getvalue()


def blob(function: Callable, *shapes: list[int], dtypes=None) -> bytes:
    """`function` turns the input nodes into a list of output nodes."""
    dtypes = dtypes or [np.float32] * len(shapes)
    inputs = [ops.parameter(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    return export(openvino.Model(function(*inputs), inputs))


@functools.cache
def subtract() -> bytes:
    return blob(lambda a, b: [a - b], [2], [2])


@functools.cache
def square() -> bytes:
    return blob(lambda a: [a * a], [2])


def accumulator() -> bytes:
    """A blob with a variable inside."""
    x = ops.parameter([2], np.float32)
    total = ops.read_value(ops.constant(np.zeros(2, "f4")), "total", np.float32, [2]) + x
    return export(openvino.Model([ops.result(total)], [ops.assign(total, "total")], [x]))


def counter() -> bytes:
    """`forward` takes its input from a total that starts at [10, 20], and gives the total before and after."""
    program = Program()
    total = tensor(2, place=(2, 0), data=program.initial_value(np.array([10, 20], "f4")), name="total")
    step = blob(lambda old, x: [old - x, old], [2], [2])
    values = [total, tensor(2, place=(1, 0)), tensor(2, place=(1, 16)), tensor(2, place=(1, 32)), scalar(False)]
    program.method("forward", values, [1], [3, 2], Call(step, [0, 1, 2, 3]), Kernel("aten::copy_", [0, 2, 4, 0]))
    program.method("peek", [total], [], [0])
    # Its buffer has no first value and is its own, and the call writes straight into it.
    values = [tensor(2, place=(1, 0)), tensor(2, place=(1, 16)), tensor(2, place=(1, 0))]
    program.method("in_place", values, [1], [2], Call(subtract(), [0, 1, 2]))
    program.method("broken", [tensor(2), tensor(2)], [0], [1], Call(b"not a blob" * 20, [0, 1]))
    return program.to_bytes()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(counter())
    Path(sys.argv[2]).write_bytes(accumulator())
