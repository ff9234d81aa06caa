"""MatMulNBits on rabbet's kernel, against float64 and against the vendor."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.driver import Command
from cli.models import port
from helpers import needs_fast_products, operators_of
from onnx import helper, numpy_helper

import rabbet

pytestmark = needs_fast_products
RANDOM = np.random.default_rng(19)


def pack(values, bits):
    if bits == 8:
        return values.astype(np.uint8)
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)])
    return (values[..., ::2] | values[..., 1::2] << 4).astype(np.uint8)


class Matrix:
    """Random quantised weights: their initializers, and their exact values as [depth, columns]."""

    def __init__(self, name, depth, columns, bits=4, block=32, has_zero_points=False):
        blocks = -(-depth // block)
        weights = RANDOM.integers(0, 2**bits, (columns, blocks, block))
        zeros = RANDOM.integers(0, 2**bits, (columns, blocks)) if has_zero_points else 2 ** (bits - 1)
        scales = (RANDOM.normal(size=(columns, blocks)) / 2**bits).astype("f4")
        exact = (weights - np.expand_dims(zeros, -1)) * scales[..., None].astype("f8")
        self.values = exact.reshape(columns, -1)[:, :depth].T
        arrays = [pack(weights, bits), scales, *([pack(zeros, bits)] if has_zero_points else [])]
        self.tensors = [numpy_helper.from_array(array, f"{name}_{index}") for index, array in enumerate(arrays)]
        self.names = [*(tensor.name for tensor in self.tensors), ""][:3]
        self.attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "domain": "com.microsoft"}

    def node(self, x, y, *more, **attributes):
        return helper.make_node("MatMulNBits", [x, *self.names, *more], [y], **self.attributes, **attributes)


def open_model(nodes, inputs, tensors, outputs=("y",), **options):
    graph = helper.make_graph(nodes, "test", inputs, [port(name, "f4", None) for name in outputs], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), "model.onnx")
    return rabbet.Model("model.onnx", backend="onnxruntime", **options)


def distance(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("bits", "block", "depth"), [(4, 32, 96), (4, 16, 75), (4, 256, 300), (8, 32, 70), (8, 64, 192)]
)
def test_activations_are_rounded_only_where_that_is_allowed(bits, block, depth, has_zero_points):
    matrix = Matrix("w", depth, 45, bits, block, has_zero_points)
    bias = RANDOM.normal(size=45).astype("f4")
    tensors = [*matrix.tensors, numpy_helper.from_array(bias, "bias")]
    for level, precision, is_rounded in (0, "f32", False), (1, "f32", False), (4, "f32", True), (0, "int8", True):
        node = matrix.node("x", "y", "", "bias", accuracy_level=level)
        model = open_model([node], [port("x", "f4", ["a", "b", depth])], tensors, precision=precision)
        assert (list(model.info.rewrites), model.info.precision) == (["packed_products"], precision)
        for rows in (1, 1), (2, 150):
            x = RANDOM.normal(size=(*rows, depth)).astype("f4")
            error = distance(model.run({"x": x})["y"], x @ matrix.values + bias)
            assert 1e-3 < error < 1e-2 if is_rounded else error < 2e-6
        assert model.run({"x": np.zeros((2, 0, depth), "f4")})["y"].shape == (2, 0, 45)


def tanh_gelu(g):
    return g / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (g + 0.044715 * g**3)))


ACTIVATIONS = {
    "silu": (
        [helper.make_node("Sigmoid", ["g"], ["s"]), helper.make_node("Mul", ["s", "g"], ["a"])],
        lambda g: g / (1 + np.exp(-g)),
    ),
    "gelu": ([helper.make_node("Gelu", ["g"], ["a"])], lambda g: g / 2 * (1 + np.vectorize(math.erf)(g / 2**0.5))),
    "tanh": ([helper.make_node("Gelu", ["g"], ["a"], approximate="tanh")], tanh_gelu),
    "fast": ([helper.make_node("FastGelu", ["g"], ["a"], domain="com.microsoft")], tanh_gelu),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gate_and_up_become_one_product(name):
    gate, up = Matrix("gate", 64, 40), Matrix("up", 64, 40)
    activation, function = ACTIVATIONS[name]
    nodes = [gate.node("x", "g"), up.node("x", "u"), *activation, helper.make_node("Mul", ["u", "a"], ["y"])]
    model = open_model(nodes, [port("x", "f4", ["n", 64])], gate.tensors + up.tensors)
    x = RANDOM.normal(size=(9, 64)).astype("f4")
    assert distance(model.run({"x": x})["y"], function(x @ gate.values) * (x @ up.values)) < 2e-6
    assert operators_of("model.onnx") == ["PackedMatMul"]


def normed(x, weights):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.25) * weights


def norm_node(inputs, outputs):
    if len(inputs) == 2:
        return helper.make_node("SimplifiedLayerNormalization", inputs, outputs, epsilon=0.25)
    return helper.make_node("SkipSimplifiedLayerNormalization", inputs, outputs, domain="com.microsoft", epsilon=0.25)


@pytest.mark.parametrize("rank", [0, 3, 20])
@pytest.mark.parametrize("tokens", [1, 29])
def test_norms_sums_and_branches_go_into_the_products(tokens, rank):
    first, second = Matrix("first", 70, 70), Matrix("second", 70, 9)
    weights = RANDOM.normal(size=70).astype("f4")
    nodes = [
        norm_node(["x", "weights"], ["n"]),
        first.node("n", "plain"),
        helper.make_node("MatMul", ["n", "down"], ["reduced"]),
        helper.make_node("MatMul", ["reduced", "up"], ["branch"]),
        helper.make_node("Add", ["plain", "branch"], ["adapted"]),
        helper.make_node("Add", ["weights", "adapted"], ["p"]),
        norm_node(["x", "p", "weights"], ["m", "", "", "sum"]),
        second.node("m", "y"),
    ]
    shapes = {"x": [2, tokens, 70], "down": [70, rank], "up": [rank, 70]}
    tensors = [*first.tensors, *second.tensors, numpy_helper.from_array(weights, "weights")]
    model = open_model(nodes, [port(name, "f4", shape) for name, shape in shapes.items()], tensors, ("y", "sum"))
    inputs = {name: RANDOM.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    x, down, up = (value.astype("f8") for value in inputs.values())
    total = x + normed(x, weights) @ (first.values + down @ up) + weights
    outputs = model.run(inputs)
    assert max(distance(outputs["sum"], total), distance(outputs["y"], normed(total, weights) @ second.values)) < 2e-6
    assert operators_of("model.onnx") == ["PackedMatMul"] * 2


@pytest.mark.parametrize("shape", [[2, 200, 70], [1, 200, 70], [200, 70]], ids=str)
def test_a_norm_takes_a_residual_that_a_batch_shares(shape):
    shapes = {"x": [2, 200, 70], "residual": shape, "weights": [70]}
    ports = [port(name, "f4", size) for name, size in shapes.items()]
    model = open_model([norm_node(list(shapes), ["y"])], ports, [])
    x, residual, weights = values = [RANDOM.normal(size=size).astype("f4") for size in shapes.values()]
    assert distance(model.run(dict(zip(shapes, values, strict=True)))["y"], normed(x + residual, weights)) < 1e-6
    assert list(model.info.rewrites) == ["norms"]


def test_only_the_last_position_goes_through_what_a_pruned_head_reads():
    matrix = Matrix("w", 64, 40)
    nodes = [matrix.node("x", "p"), helper.make_node("Gather", ["p", "last"], ["y"], axis=1)]
    tensors = [*matrix.tensors, numpy_helper.from_array(np.array(-1), "last")]
    x = RANDOM.normal(size=(2, 9, 64)).astype("f4")
    for outputs in ("y",), ("y", "p"):
        model = open_model(nodes, [port("x", "f4", ["a", "b", 64])], tensors, outputs)
        assert ("pruned_head" in model.info.rewrites) == (outputs == ("y",))
        assert distance(model.run({"x": x})["y"], x[:, -1] @ matrix.values) < 2e-6


def test_the_cap_on_instruction_sets_changes_the_kernel_and_not_the_entry():
    matrix = Matrix("w", 640, 40)
    x = RANDOM.normal(size=(9, 640)).astype("f4")
    np.save("x", x)
    open_model([matrix.node("x", "y")], [port("x", "f4", [9, 640])], matrix.tensors)
    command = Command(Path.cwd())
    best = command.outputs("model.onnx", "--input=x.npy")["y"]
    report = command.json("run", "model.onnx", "--input=x.npy", "--output-dir=out", env={"RABBET_MAX_ISA": "plain"})
    plain = np.load("out/y.npy")
    assert report["cache"] == "hit" and max(distance(y, x @ matrix.values) for y in (best, plain)) < 2e-6
    # On x86-64, plain C has no fused multiply-add.
    assert os.uname().machine != "x86_64" or (best != plain).any()
    assert "RABBET_MAX_ISA is 'AVX3'" in command.error("run", "model.onnx", env={"RABBET_MAX_ISA": "AVX3"})


@pytest.mark.parametrize(("bits", "has_zero_points"), [(4, False), (4, True), (8, True)])
def test_a_tied_embedding_reads_the_heads_weights(bits, has_zero_points):
    head = Matrix("head", 256, 1000, bits, has_zero_points=has_zero_points)
    shape = numpy_helper.from_array(np.array([1000, 256 * bits // 8]), "shape")
    attributes = {"bits": bits, "block_size": 32, "domain": "com.microsoft"}
    nodes = [
        helper.make_node("Reshape", [head.names[0], "shape"], ["table"]),
        helper.make_node("GatherBlockQuantized", ["table", "ids", *head.names[1:]], ["x"], **attributes),
        head.node("x", "y"),
    ]
    model = open_model(
        nodes,
        [port("ids", "i8", ["a", "b"])],
        [*head.tensors, shape],
        ("x", "y"),
        context=rabbet.Context(cache_dir="own"),
    )
    ids = np.array([[0, 999, -1, 33]])
    outputs = model.run({"ids": ids})
    np.testing.assert_array_equal(outputs["x"], head.values.T[ids].astype("f4"))
    assert distance(outputs["y"], head.values.T[ids] @ head.values) < 2e-6
    stored = sum(file.stat().st_size for file in Path("own").glob("entries/*/*"))
    assert 1 < stored / sum(len(tensor.raw_data) for tensor in head.tensors) < 1.15
    assert not model.run({"ids": [[1000, -1001]]})["x"].any()


def test_a_product_with_depths_in_their_own_order_stays_with_the_vendor():
    matrix = Matrix("w", 64, 8)
    order = numpy_helper.from_array(np.arange(64, dtype="i4") % 2, "order")
    model = open_model([matrix.node("x", "y", "order")], [port("x", "f4", [1, 64])], [*matrix.tensors, order])
    assert not model.info.rewrites and model.run({"x": np.ones((1, 64), "f4")})["y"].shape == (1, 8)


@pytest.mark.parametrize("lengths", [(5, 5), (5, 1), (1, 5)], ids=str)
def test_a_sum_still_broadcasts_where_the_inputs_belie_their_symbols(lengths):
    matrix = Matrix("w", 64, 40)
    nodes = [matrix.node("x", "p"), helper.make_node("Add", ["p", "r"], ["y"])]
    model = open_model(nodes, [port("x", "f4", [2, "s", 64]), port("r", "f4", [2, "s", 40])], matrix.tensors)
    x, r = (RANDOM.normal(size=(2, *sizes)).astype("f4") for sizes in zip(lengths, (64, 40), strict=True))
    assert "around_products" in model.info.rewrites
    assert distance(model.run({"x": x, "r": r})["y"], x @ matrix.values + r) < 2e-6


def test_weights_that_are_listed_as_inputs_are_stored_once():
    matrix = Matrix("w", 512, 1024)
    listed = [helper.make_tensor_value_info(item.name, item.data_type, item.dims) for item in matrix.tensors]
    context = rabbet.Context(cache_dir="own")
    open_model([matrix.node("x", "y")], [port("x", "f4", [1, 512]), *listed], matrix.tensors, context=context)
    stored = sum(file.stat().st_size for file in Path("own").glob("entries/*/*"))
    assert 1 < stored / sum(len(tensor.raw_data) for tensor in matrix.tensors) < 1.15
