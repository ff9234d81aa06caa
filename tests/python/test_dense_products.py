"""Products with float and dynamically quantised weights, and the layer norms and activations around them."""

import math
from pathlib import Path

import numpy as np
import pytest
from graph_builder import RANDOM, Builder, assert_close, assert_like_the_vendor, layers_of, normal, open_fused, taken
from helpers import needs_fast_products, operators_of

import rabbet

pytestmark = needs_fast_products
MICROSOFT = {"domain": "com.microsoft"}
FEEDS = [{"x": normal(*rows, 50)} for rows in ((1, 1), (2, 150), (3, 0))]


def begin(dtype="f4"):
    builder = Builder(dtype)
    return builder, builder.input("x", ["batch", "tokens", 50])


def cubic(b, x):
    return b.Tanh(b.Mul(b.Add(x, b.Mul(b.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi)))


ACTIVATIONS = {
    "relu": lambda b, x: b.Relu(x),
    "gelu": lambda b, x: b.Gelu(x),
    "erf": lambda b, x: b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, math.sqrt(2))), 1.0)), 0.5),
    "gpt2": lambda b, x: b.Mul(b.Mul(0.5, x), b.Add(1.0, cubic(b, x))),
    "silu": lambda b, x: b.Mul(x, b.Sigmoid(x)),
    "quick": lambda b, x: b.Mul(x, b.Sigmoid(b.Mul(x, 1.702))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_bias_an_activation_and_a_residual_join_their_products(name):
    b, x = begin()
    b.Add(b.linear(ACTIVATIONS[name](b, b.linear(x, "up", 50, 70)), "down", 70, 50), x, to_name="y")
    b.save("y")
    assert operators_of("model.onnx") == ["PackedMatMul"] * 2
    assert_like_the_vendor(*FEEDS)


def test_a_curve_that_is_nearly_gelu_stays_itself():
    b, x = begin()
    x = b.linear(x, "up", 50, 70)
    b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, 1.4)), 1.0)), 0.5, to_name="y")
    b.save("y")
    assert_like_the_vendor(*FEEDS)


@pytest.mark.parametrize(
    ("attributes", "bias", "is_taken"),
    [({}, [40], True), ({"transB": 1}, [40], True), ({"alpha": 2.0}, [40], False), ({}, [6, 40], False)],
)
def test_gemm(attributes, bias, is_taken):
    b = Builder()
    weights = normal(40, 50) if "transB" in attributes else normal(50, 40)
    b.Gemm(b.input("x", [6, 50]), weights, normal(*bias), to_name="y", name="layer", **attributes)
    b.save("y")
    (layer,) = layers_of()
    assert layer["taken"] == is_taken and bool(layer["reason"]) != is_taken
    assert_like_the_vendor({"x": normal(6, 50)})


def test_float16_weights_stay_half_the_size():
    b, x = begin("f2")
    b.LayerNormalization(b.Gelu(b.linear(x, "up", 50, 4096)), normal(4096), normal(4096), to_name="y")
    b.save("y")
    assert taken() == ["LayerNorm", "PackedMatMul"]
    assert_like_the_vendor(*({"x": feed["x"].astype("f2")} for feed in FEEDS), bound=1e-3)
    assert size_of_entry() < 1.2 * 50 * 4096 * 2


def test_a_float16_value_whose_type_is_not_inferred_is_left_alone():
    b, x = begin("f2")
    b.Add(b.Trilu(b.linear(x, "up", 50, 64), **MICROSOFT), normal(64), to_name="y")
    b.save("y")
    assert_like_the_vendor({"x": FEEDS[1]["x"].astype("f2")}, bound=1e-3)


def size_of_entry():
    with rabbet.Context(cache_dir="own-cache") as context:
        open_fused(context=context)
    return sum(path.stat().st_size for path in Path("own-cache/entries").rglob("*") if path.is_file())


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("per_column", [False, True])
def test_dynamic_int8_is_exact_at_the_limits(dtype, per_column):
    limits = np.iinfo(dtype)
    weights = RANDOM.choice([limits.min, limits.max, 3], (50, 40)).astype(dtype)
    scales = np.abs(normal(40)) if per_column else np.float32(0.01)
    zeros = RANDOM.integers(limits.min, limits.max, np.shape(scales)).astype(dtype)
    b, x = begin()
    codes, step, zero = b.DynamicQuantizeLinear(x, results=3)
    b.Mul(b.Cast(b.MatMulInteger(codes, weights, zero, zeros), to=1), b.Mul(step, scales), to_name="y")
    b.save("y")
    assert operators_of("model.onnx") == ["PackedMatMul"]
    model = open_fused()
    for x in FEEDS[1]["x"], np.abs(FEEDS[0]["x"]), np.full((1, 9, 50), -3, "f4"), np.zeros((1, 2, 50), "f4"):
        low, high = min(x.min(), np.float32(0)), max(x.max(), np.float32(0))
        step = (high - low) / np.float32(255) or np.float32(1)
        zero = np.rint(-low / step)
        steps = np.clip(np.rint(x / step) + zero, 0, 255).astype("i8") - int(zero)
        assert_close(model.run({"x": x})["y"], steps @ (weights.astype("i8") - zeros) * (step * scales), 2e-7)


def spelt_layer_norm(b, x, weights, bias):
    centred = b.Sub(x, b.ReduceMean(x, [-1]))
    root = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2.0), [-1]), 0.25))
    return b.Add(b.Mul(b.Div(centred, root), weights), bias)


NORMS = {
    "node": lambda b, *inputs: b.LayerNormalization(*inputs, epsilon=0.25),
    "spelt": spelt_layer_norm,
    "skip": lambda b, x, *rest: b.SkipLayerNormalization(x, b.Neg(b.Abs(x)), *rest, normal(50), **MICROSOFT),
}


def test_a_convolutional_network_keeps_the_vendors_norms():
    b = Builder()
    b.LayerNormalization(b.Conv(b.input("x", [1, 4, 52]), normal(4, 4, 3)), normal(50), to_name="y")
    b.save("y")
    assert taken() == []


@pytest.mark.parametrize("name", NORMS)
def test_layer_norms(name):
    b, x = begin()
    b.Identity(NORMS[name](b, x, normal(50), normal(50)), to_name="y")
    b.save("y")
    assert taken() == ["LayerNorm"]
    assert_like_the_vendor(*FEEDS[:2])


def test_a_tied_embedding_is_stored_once_and_checks_its_indices():
    b = Builder()
    table = b.constant(normal(3000, 40))
    b.MatMul(b.Gather(table, b.input("ids", ["tokens"], "i8")), b.Transpose(table), to_name="y")
    b.save("y")
    assert taken() == ["PackedGather", "PackedMatMul"] and size_of_entry() < 1.2 * 3000 * 40 * 4
    assert_like_the_vendor({"ids": np.array([0, 2999, -1, 77])})
    with pytest.raises(rabbet.Error, match="3000 is outside"):
        open_fused().run({"ids": [3000]})
