"""Workarounds apply by what a graph holds: to ordinary files, in old opsets, with dynamic shapes, and in subgraphs."""

import numpy as np
import onnx
import pytest
from cli.driver import assert_same
from onnx import helper, parser

FLOATS = np.array([[np.nan, 1, -np.inf], [2, np.nan, np.inf], [-np.inf, -np.inf, -np.inf]], np.float32)
OTHER_FLOATS = np.array([[0, np.nan, 1], [3, np.nan, 1], [0, 1, 2]], np.float32)
INFINITIES = np.nan_to_num(FLOATS, nan=0, posinf=np.inf, neginf=-np.inf)
WORDS = np.array([[2**24 + 1, -5, 2**30 + 3], [-(2**29) - 1, 7, 2**25 + 1]], np.int32)
DIVISORS = np.array([[1, 2, 3], [7, -2, 1]], np.int32)
UNSIGNED = np.array([[2**32 - 1, 5, 2**31], [0, 2**31 + 1, 7]], np.uint32)
LONGS = np.array([[2**60 + 1, 2, 4], [-(2**55) - 1, 0, 0]], np.int64)
BYTES = np.array([[200, 16, 3], [255, 0, 17]], np.uint8)
TIES = np.array([[1, 3, 3], [2, 2, 2], [0, -1, 0]], np.float32)
ONE = "one = Constant <value = int32 {1}> ()"
BRANCHES = """c = Constant <value = bool {1}> ()
    y = If (c) <then_branch = g () => (bool[N, 3] p) { p = Greater (a, b) },
                else_branch = h () => (bool[N, 3] q) { q = Less (a, b) }>"""
PADS = "pads = Constant <value = int64[4] {1, 0, 0, 2}> ()"

# The nodes, their opsets, the inputs a and b, and the right result.
CASES = {
    "greater": ("y = Greater (a, b)", (9, 21), (FLOATS, OTHER_FLOATS), FLOATS > OTHER_FLOATS),
    "greater or equal": ("y = GreaterOrEqual (a, b)", (12,), (FLOATS, OTHER_FLOATS), FLOATS >= OTHER_FLOATS),
    "greater in a branch": (BRANCHES, (17,), (FLOATS, OTHER_FLOATS), FLOATS > OTHER_FLOATS),
    "max": ("y = Max (a, b)", (8, 21), (FLOATS, OTHER_FLOATS), np.maximum(FLOATS, OTHER_FLOATS)),
    "positive infinity": ("y = IsInf <detect_negative = 0> (a)", (10,), (FLOATS,), np.inf == FLOATS),
    "reduce max": ("y = ReduceMax <axes = [1]> (a)", (11,), (INFINITIES,), INFINITIES.max(1, keepdims=True)),
    "sum": ("y = ReduceSum <axes = [-1], keepdims = 0> (a)", (11,), (WORDS,), WORDS.sum(1, dtype=np.int32)),
    "quotient": ("y = Div (a, b)", (11, 21), (WORDS, DIVISORS), np.trunc(WORDS / DIVISORS).astype(np.int32)),
    "relu": ("y = Relu (a)", (14,), (WORDS,), np.maximum(WORDS, 0)),
    "pad": (f"{PADS} y = Pad (a, pads)", (13,), (WORDS,), np.pad(WORDS, ((1, 0), (0, 2)))),
    "unsigned order": ("y = Less (a, b)", (13, 21), (UNSIGNED, UNSIGNED[::-1]), UNSIGNED[::-1] > UNSIGNED),
    "unsigned argmax": ("y = ArgMax <axis = 1, keepdims = 0> (a)", (13,), (UNSIGNED,), UNSIGNED.argmax(1)),
    "reciprocal": (f"{ONE} r = Div (one, b) y = Mul (r, a)", (9, 21), (WORDS, DIVISORS), (DIVISORS == 1) * WORDS),
    "remainder": ("y = Mod (a, b)", (13,), (WORDS, DIVISORS), WORDS % DIVISORS),
    "bytes wrap": ("y = Mul (a, a)", (14,), (BYTES,), BYTES * BYTES),
    "hardmax": ("y = Hardmax (a)", (11, 13, 21), (TIES,), np.eye(3, dtype=np.float32)[TIES.argmax(1)]),
    "unsigned cast": ("y = Cast <to = 1> (a)", (13,), (UNSIGNED,), UNSIGNED.astype(np.float32)),
}


def result_of(rabbet, backend, nodes, opset, inputs, like):
    def port(name, array, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> main () => () {{ {nodes} }}')
    arguments = []
    for name, array in zip("ab", inputs, strict=False):
        model.graph.input.append(port(name, array, ["N", 3]))
        np.save(f"{name}.npy", array)
        arguments += ["--input", f"{name}={name}.npy"]
    model.graph.output.append(port("y", like, [None] * like.ndim))
    onnx.save(model, "model.onnx")
    return rabbet.outputs("model.onnx", "--backend", backend, *arguments)["y"]


@pytest.mark.parametrize("name", CASES)
def test_an_ordinary_file_gets_the_right_result(rabbet, backend, name):
    nodes, opsets, inputs, expected = CASES[name]
    for opset in opsets:
        assert_same(result_of(rabbet, backend, nodes, opset, inputs, expected), expected)


def test_a_sum_of_long_integers_is_exact_on_onnx_runtime(rabbet):
    nodes, expected = "y = ReduceSum <axes = [1], keepdims = 0> (a)", LONGS.sum(1)
    assert_same(result_of(rabbet, "onnxruntime", nodes, 12, (LONGS,), expected), expected)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("flat = Reshape (a, all) t = NonZero (flat)", 0 + 1 + 2 + 3),
        ("flat = Reshape (a, all) n = Size (a) k = Reshape (n, all) top, t = TopK (flat, k)", 15),
        ("t = Slice (a, all, highest, axis, all)", (LONGS % 1000).sum()),
    ],
    ids=["nonzero", "top k", "a slice to the beginning"],
)
def test_a_size_that_changes_between_runs_is_not_taken_for_static(rabbet, nodes, expected):
    stale = "int64[1, 2] t," if "NonZero" in nodes else "int64[2] t," if "TopK" in nodes else ""
    text = f"""<ir_version: 8, opset_import: ["" : 17]> main (int64[2, 3] a) => (int64 y)
        <{stale} int64[1] all = {{-1}}, int64[1] axis = {{1}}, int64[1] highest = {{{2**63 - 1}}}>
        {{ {nodes} y = ReduceSum <keepdims = 0> (t) }}"""
    onnx.save(parser.parse_model(text), "model.onnx")
    np.save("a.npy", LONGS % 1000)
    assert rabbet.outputs("model.onnx", "--backend=onnxruntime", "--input=a=a.npy")["y"] == expected


@pytest.mark.parametrize(
    "nodes",
    [
        "p = MatMul (a, b) low = Max (p, b) y = Min (low, b)",
        "top = ReduceMax <axes = [1]> (a) less = Sub (a, top) y = Exp (less)",
    ],
    ids=["after a product", "in a softmax"],
)
def test_what_openvino_fuses_is_left_whole(rabbet, nodes):
    result_of(rabbet, "openvino", nodes, 13, (np.eye(3, dtype=np.float32),) * 2, FLOATS)
    assert rabbet.json("compile", "model.onnx", "--backend=openvino")["rewrites"] == []


def test_arithmetic_on_shapes_is_left_as_it_is(rabbet, backend):
    nodes = """shape = Shape (a) narrow = Cast <to = 6> (shape) half = Div (narrow, narrow)
        wide = Cast <to = 7> (half) count = ReduceProd (shape) size = Concat <axis = 0> (count, wide)
        y = Reshape (a, size)"""
    assert result_of(rabbet, backend, nodes, 17, (FLOATS,), FLOATS[None]).shape == (9, 1, 1)
    assert rabbet.json("compile", "model.onnx", "--backend", backend)["rewrites"] == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("operator", ["Expm1", "Log1p"])
def test_operators_of_opset_29_keep_their_precision_near_zero(rabbet, operator, dtype):
    x = np.array([[1e-12, -3e-8, 2e-5], [0.4, -0.9, 20], [0, np.inf, np.nan]], dtype)
    actual = result_of(rabbet, "onnxruntime", f"y = {operator} (a)", 29, (x,), x)
    np.testing.assert_allclose(actual, getattr(np, operator.lower())(x), rtol=4 * np.finfo(dtype).eps)


def test_a_last_window_does_not_start_in_the_padding(rabbet, backend):
    text = """<ir_version: 8, opset_import: ["" : 11]> main (float[1, 1, 4] a) => (float[1, 1, n] y)
        { y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (a) }"""
    onnx.save(parser.parse_model(text), "model.onnx")
    assert rabbet.outputs("model.onnx", "--backend", backend, "--input=a=[[[1,2,3,4]]]")["y"].tolist() == [[[1, 3]]]


def test_a_query_that_sees_no_key_gives_zeros_in_bfloat16(rabbet):
    def save(outputs):
        text = f"""<ir_version: 11, opset_import: ["" : 23]> main (bfloat16[1, 1, 2, 2] x, bool[2, 2] mask)
            => (bfloat16[1, 1, 2, 2] y) {{ {outputs} = Attention (x, x, x, mask) }}"""
        onnx.save(parser.parse_model(text), "model.onnx")

    line = ("model.onnx", "--backend=openvino", "--input=x=[[[[1,2],[3,4]]]]", "--input=mask=[[0,0],[0,1]]")
    save("y")
    assert rabbet.outputs(*line)["y"].tolist() == [[[[0, 0], [3, 4]]]]
    save("y, keys, values")
    assert "may see no key" in rabbet.error("run", *line)
