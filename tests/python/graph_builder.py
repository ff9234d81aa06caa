"""Writing small ONNX models as expressions, and running them on rabbet and on the vendor."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from cli.driver import Command
from cli.models import port
from onnx import helper, numpy_helper

import rabbet

RANDOM = np.random.default_rng(22)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


class Builder:
    """`builder.Add(x, 1.0)` adds a node and gives its result. Arrays and numbers become initializers."""

    counter = itertools.count()

    def __init__(self, dtype="f4", tensors=None):
        self.dtype = dtype
        self.nodes, self.inputs, self.tensors = [], [], [] if tensors is None else tensors

    def input(self, name, shape, dtype=None):
        self.inputs.append(port(name, dtype or self.dtype, shape))
        return name

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"constant_{next(self.counter)}"
        self.tensors.append(
            numpy_helper.from_array(array.astype(self.dtype) if array.dtype.kind == "f" else array, name)
        )
        return name

    def __getattr__(self, op_type):
        def add(*inputs, to_name=None, results=1, **attributes):
            names = to_name.split() if to_name else [f"value_{next(self.counter)}" for _ in range(results)]
            self.nodes.append(helper.make_node(op_type, [self.constant(x) for x in inputs], names, **attributes))
            return names[0] if len(names) == 1 else names

        return add

    def linear(self, x, module, depth, columns):
        product = self.MatMul(x, normal(depth, columns) / depth**0.5, name=f"/{module}/MatMul")
        return self.Add(normal(columns), product)

    def sizes(self, x, *axes):
        return self.Gather(self.Shape(x), list(axes))

    def graph(self, outputs, tensors=()):
        ports = [port(name, self.dtype, shape) for name, shape in outputs.items()]
        return helper.make_graph(self.nodes, "test", self.inputs, ports, tensors)

    def save(self, *outputs, opset=21, **shaped):
        graph = self.graph(dict.fromkeys(outputs) | shaped, self.tensors)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), "model.onnx")


def layers_of(model="model.onnx"):
    return Command(Path.cwd()).json("inspect", model, "--layers")["layers"]


def taken(model="model.onnx"):
    return sorted(layer["op"] for layer in layers_of(model) if layer["taken"])


def open_fused(model="model.onnx", **options):
    """Without the check, which would hide a wrong fusion by dropping it."""
    return rabbet.Model(model, backend="onnxruntime", no_check=True, **options)


def open_vendor(model="model.onnx"):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def assert_close(found, expected, bound=1e-5):
    assert found.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    found, expected = (np.nan_to_num(array.astype("f8")) for array in (found, expected))
    assert np.linalg.norm(found - expected) <= bound * np.linalg.norm(expected)


def assert_like_the_vendor(*feeds, model="model.onnx", bound=1e-5):
    fused, vendor = open_fused(model), open_vendor(model)
    for feed in feeds:
        for found, expected in zip(fused.run(feed).values(), vendor.run(None, feed), strict=True):
            assert_close(found, expected, bound)
