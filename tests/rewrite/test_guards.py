"""Where OpenVINO would give wrong numbers for the values in hand, a run fails. For other values it is right."""

import numpy as np
import onnx
import pytest
from cli import models
from onnx import parser
from onnx.reference import ReferenceEvaluator
from tflite_writer import Graph, Type, serialise

TABLE = "<float[3] t = {5, 6, 7}>"
# The graph after its input, values that fit, values that do not, and words of the error.
CASES = {
    "input": ("(bool[N] y) <int64 c = {5}> { y = Equal (a, c) }", [5, 6], [2**32 + 5, 6], "the 32 bits"),
    "product": ("(float[N] y) { p = Mul (a, a) y = Cast <to = 1> (p) }", [46000, -3], [47000, 1], "the 32 bits"),
    "sum": ("(int64[N] y) <int64 c = {0}> { y = CumSum (a, c) }", [2**30, 7], [2**30, 2**30 + 9], "the 32 bits"),
    "dynamic reduction": ("(int64[1] y) { y = ReduceSum (a) }", [2**20, 1], [2**24, 1], "the 24 bits"),
    "index": (f"(float[N] y) {TABLE} {{ y = Gather (t, a) }}", [2, -3], [3, 0], "outside its table"),
    "negative index": (f"(float[N] y) {TABLE} {{ y = Gather (t, a) }}", [0, -1], [-4, 0], "outside its table"),
    "crop": (f"(float[M] y) {TABLE} {{ y = Pad (t, a) }}", [0, 2], [-4, 2], "longer than its axis"),
    "the vendor's own error": (f"(float[M, K] y) {TABLE} {{ y = Reshape (t, a) }}", [1, 3], [2, 2], "Reshape"),
}


@pytest.mark.parametrize("threads", [["--threads=1"], ["--threads=2"], ["--option=INFERENCE_NUM_THREADS=1"]], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_run_is_right_or_an_error(rabbet, name, threads):
    graph, fitting, excessive, words = CASES[name]
    size = "N" if "[N]" in graph or "Reduce" in graph else 2
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main (int64[{size}] a) => {graph}')
    onnx.save(model, "model.onnx")
    line = ("model.onnx", "--backend=openvino", *threads)
    (expected,) = ReferenceEvaluator(model).run(None, {"a": np.int64(fitting)})
    np.testing.assert_array_equal(rabbet.outputs(*line, f"--input=a={fitting}")["y"], expected)
    assert words in rabbet.error("run", *line, f"--input=a={excessive}")


@pytest.mark.parametrize("opset", [9, 17])
def test_equal_values_come_in_order_or_not_at_all(rabbet, opset):
    node = "TopK <k = 3> (a)" if opset == 9 else "TopK (a, k)"
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]> main (float[4] a) => (int64[3] y) <int64[1] k = {{3}}>
        {{ values, y = {node} }}"""
    onnx.save(parser.parse_model(text), "model.onnx")
    assert rabbet.outputs("model.onnx", "--backend=openvino", "--input=a=[1,4,2,3]")["y"].tolist() == [1, 3, 2]
    result = rabbet("run", "model.onnx", "--backend=openvino", "--input=a=[0,0,0,0]", "--output-dir=out", codes=(0, 1))
    assert "wrong order" in result.err if result.code else np.load("out/y.npy").tolist() == [0, 1, 2]


def test_an_index_past_a_tflite_table_is_an_error(rabbet):
    graph = Graph().tensor("x", [2], Type.INT32).tensor("y", [2]).ports("x", "y").constant("t", np.float32([5, 6, 7]))
    models.write("model.tflite", serialise(graph.node("GATHER", "t x", "y", "Gather")))
    assert rabbet.outputs("model.tflite", "--backend=openvino", "--input=x=[2,0]")["y"].tolist() == [7, 5]
    assert "outside the table" in rabbet.error("run", "model.tflite", "--backend=openvino", "--input=x=[3,0]")


def test_auto_does_not_move_to_a_vendor_that_would_be_wrong(rabbet):
    text = """<ir_version: 10, opset_import: ["" : 22]> main (float[1, 1, 4, 4] a, float[1, 4] r, int64[1] i)
        => (float[1, 1, 1, 1] y) { y = RoiAlign <mode = "max"> (a, r, i) }"""
    onnx.save(parser.parse_model(text), "model.onnx")
    assert "openvino: it would get the RoiAlign node 'y' wrong" in rabbet.error("compile", "model.onnx")
