"""Where OpenVINO would give wrong numbers for the values in hand, a run fails. For other values it is right."""

import numpy as np
import onnx
import pytest
from cli import models
from onnx import parser
from onnx.reference import ReferenceEvaluator
from tflite_writer import Graph, Type, serialise

BYTES = "b = Cast <to = 2> (a) c = Cast <to = 7> (b)"
TABLE = "<float[3] t = {5, 6, 7}>"
# The graph after its input, values that fit, values that do not, and words of the error.
CASES = {
    "input": ("(bool[N] y) <int64 c = {5}> { y = Equal (a, c) }", [5, 6], [2**32 + 5, 6], "the 32 bits"),
    "product": ("(float[N] y) { p = Mul (a, a) y = Cast <to = 1> (p) }", [46000, -3], [47000, 1], "the 32 bits"),
    "sum": ("(int64[N] y) <int64 c = {0}> { y = CumSum (a, c) }", [2**30, 7], [2**30, 2**30 + 9], "the 32 bits"),
    "dynamic reduction": ("(int64[1] y) { y = ReduceSum (a) }", [2**20, 1], [2**24, 1], "the 24 bits"),
    "bytes": (
        f"(int64[1] y) {{ {BYTES} y = ReduceProd (c) }}",
        [255, 255],
        [255] * 5,
        "24 bits in which it computes at the node 'y'",
    ),
    "sizes": ("(int64[1] y) { s = Shape (a) p = Mul (s, s) q = Mul (p, p) y = Mul (q, q) }", [0] * 9, [0] * 20, "32"),
    "index": (f"(float[N] y) {TABLE} {{ y = Gather (t, a) }}", [2, -3], [3, 0], "outside its table"),
    "negative index": (f"(float[N] y) {TABLE} {{ y = Gather (t, a) }}", [0, -1], [-4, 0], "outside its table"),
    "crop": (f"(float[M] y) {TABLE} {{ y = Pad (t, a) }}", [0, 2], [-4, 2], "longer than its axis"),
    "the vendor's own error": (f"(float[M, K] y) {TABLE} {{ y = Reshape (t, a) }}", [1, 3], [2, 2], "Reshape"),
}


@pytest.mark.parametrize("threads", [["--threads=1"], ["--threads=2"], ["--option=INFERENCE_NUM_THREADS=1"]], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_run_is_right_or_an_error(rabbet, name, threads):
    graph, fitting, excessive, words = CASES[name]
    size = 2 if "[M" in graph else "N"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main (int64[{size}] a) => {graph}')
    onnx.save(model, "model.onnx")
    line = ("model.onnx", "--backend=openvino", *threads)
    (expected,) = ReferenceEvaluator(model).run(None, {"a": np.int64(fitting)})
    np.testing.assert_array_equal(rabbet.outputs(*line, f"--input=a={fitting}")["y"], expected)
    assert words in rabbet.error("run", *line, f"--input=a={excessive}")


@pytest.mark.parametrize(("opset", "k"), [(9, 3), (17, 1), (17, 300), (17, 6000)])
def test_equal_values_come_in_order(rabbet, opset, k):
    node = f"TopK <k = {k}> (a)" if opset == 9 else "TopK (a, k)"
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]> main (float[N, 6000] a) => (int64[N, {k}] y)
        <int64[1] k = {{{k}}}> {{ values, y = {node} }}"""
    onnx.save(parser.parse_model(text), "model.onnx")
    random = np.random.default_rng(k)
    x = np.float32([np.zeros(6000), random.integers(0, 4000, 6000), random.integers(0, 9, 6000), random.random(6000)])
    actual = rabbet.outputs("model.onnx", "--backend=openvino", "--input", models.write("x.npy", x))["y"]
    np.testing.assert_array_equal(actual, np.argsort(-x, kind="stable")[:, :k])


@pytest.mark.parametrize(
    ("nodes", "is_refused"),
    [("y = Min (a, c)", False), ("y = Max (a, c)", True), ("d = Identity (c) y = Mod (a, d)", True)],
)
def test_a_constant_beyond_32_bits_may_only_be_a_bound(rabbet, nodes, is_refused):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> main (int64[1] a) => (int64[1] y) <int64 c = {{{2**32}}}>
        {{ {nodes} }}"""
    onnx.save(parser.parse_model(text), "model.onnx")
    if is_refused:
        assert "a constant does not fit" in rabbet.error("compile", "model.onnx", "--backend=openvino")
    else:
        assert rabbet.outputs("model.onnx", "--backend=openvino", "--input=a=[7]")["y"] == 7


def test_an_index_past_a_tflite_table_is_an_error(rabbet):
    graph = Graph().tensor("x", [2], Type.INT64).tensor("y", [2]).ports("x", "y").constant("t", np.float32([5, 6, 7]))
    models.write(
        "model.tflite",
        serialise(graph.tensor("i", [2], Type.INT32).node("CAST", "x", "i").node("GATHER", "t i", "y", "Gather")),
    )
    assert rabbet.outputs("model.tflite", "--backend=openvino", "--input=x=[2,0]")["y"].tolist() == [7, 5]
    assert "outside the table" in rabbet.error("run", "model.tflite", "--backend=openvino", "--input=x=[3,0]")


def test_auto_does_not_move_to_a_vendor_that_would_be_wrong(rabbet):
    text = """<ir_version: 10, opset_import: ["" : 22]> main (float[1, 1, 4, 4] a, float[1, 4] r, int64[1] i)
        => (float[1, 1, 1, 1] y) { y = RoiAlign <mode = "max"> (a, r, i) }"""
    onnx.save(parser.parse_model(text), "model.onnx")
    assert "openvino: it would get the RoiAlign node 'y' wrong" in rabbet.error("compile", "model.onnx")
