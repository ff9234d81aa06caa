"""--locate and --save-repro, on tidy graphs and on others."""

from pathlib import Path

import numpy as np
import onnx
from cli.driver import DISAGREE
from cli.models import CODES, OUTLIER, ROUNDED_WEIGHTS, ROUNDING, misoptimised, port, rounded_product, rows, save, write
from onnx.helper import make_node
from onnx.numpy_helper import from_array

LINE = ("verify", "model.onnx", f"--input=x={OUTLIER.tolist()}", *ROUNDING, "--no-check", "--save-repro", "part")


def assert_found_and_reproduced(rabbet, *flags):
    found = rabbet.json(*LINE, *flags, codes=[DISAGREE])["first_divergence"]
    assert ([node["node"] for node in found["part"]], found["reproduces"]) == (["widen y", "multiply y"], True)
    onnx.checker.check_model("part/model.onnx", full_check=True)


def test_a_fault_that_exposure_hides_is_found_by_bisection_and_saved(rabbet):
    found = rabbet.json("verify", *misoptimised(), "--save-repro", "part", codes=[DISAGREE])["first_divergence"]
    assert (found["method"], found["node"], found["part_size"]) == ("bisection", "multiply y", 2)
    again = ("verify", "part/model.onnx", "--data", "part/test_data_set_0")
    rabbet(*again, *ROUNDING, "--no-check", codes=[DISAGREE])
    rabbet(*again)


def test_nodes_may_be_out_of_order(rabbet):
    save([*reversed(rounded_product(x="a")), make_node("Abs", ["x"], ["a"])], rows("x"), rows("y"), ROUNDED_WEIGHTS)
    assert_found_and_reproduced(rabbet)


def test_a_part_is_given_the_state_that_it_reads(rabbet):
    nodes = [make_node("Add", ["past", "x"], ["next"]), *rounded_product(x="next")]
    save(nodes, rows("x", "past"), rows("y", "next"), ROUNDED_WEIGHTS)
    assert_found_and_reproduced(rabbet, "--state", "next=past")


def test_a_node_that_leads_to_no_output_at_fault_is_not_named(rabbet):
    masked = rounded_product(y="masked")
    masked[0].input[:] = "other codes", "other scales"
    others = [from_array(-CODES, "other codes"), from_array(np.full((2, 64), 2, "f4"), "other scales")]
    nodes = [*masked, make_node("Sub", ["masked", "masked"], ["zero"]), *rounded_product()]
    save(nodes, rows("x"), rows("y", "zero"), ROUNDED_WEIGHTS + others)
    assert_found_and_reproduced(rabbet)


def test_a_part_is_not_mixed_with_files_that_are_there(rabbet):
    misoptimised()
    write("part/test_data_set_0/input_2.pb", "mine")
    assert "exists" in rabbet.error(*LINE) and not Path("part/model.onnx").exists()


def test_a_node_inside_a_function_is_found(rabbet):
    arguments = ["codes", "scales", "x"]
    model = onnx.load(save([make_node("f", arguments, ["y"], "call", domain="local")], rows("x"), rows("y")))
    model.graph.initializer.extend(ROUNDED_WEIGHTS)
    model.functions.append(
        onnx.helper.make_function("local", "f", arguments, ["y"], rounded_product(), list(model.opset_import))
    )
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    onnx.save(model, "model.onnx")
    found = rabbet.json(*LINE, codes=[DISAGREE])["first_divergence"]
    operators = [node["op"] for node in found["part"]]
    assert (found["node"], operators, found["reproduces"]) == ("call", ["DequantizeLinear", "MatMul"], True)


def test_the_shapes_that_were_generated_are_told(rabbet):
    ports = [[onnx.helper.make_tensor_value_info(name, 1, ["batch", "n", "m"])] for name in "xy"]
    save([make_node("Neg", ["x"], ["y"])], *ports)
    assert "the input x has the shape [2, 5, 7]" in rabbet("verify", "model.onnx").out
    assert rabbet.json("verify", "model.onnx")["generated_shapes"] == {"x": [2, 5, 7]}
    write("x.npy", np.ones((1, 1, 1), np.float32))
    assert rabbet.json("verify", "model.onnx", "--input", "x.npy")["generated_shapes"] is None


def test_a_node_that_fails_on_a_size_is_named(rabbet):
    """OpenVINO refuses a window that is larger than its input, and ONNX Runtime does not."""
    pool = make_node("MaxPool", ["b"], ["c"], "pool", kernel_shape=[2, 2], strides=[2, 2])
    nodes = [make_node("Neg", ["x"], ["a"]), make_node("Abs", ["a"], ["b"]), pool, make_node("Neg", ["c"], ["y"])]
    save(nodes, [port("x", "f4", [1, 1, "h", "w"])], [port("y", "f4", [1, 1, None, None])])
    line = ("verify", "model.onnx", "--backend=openvino", "--input=x=[[[[1,2]]]]", "--locate")
    assert [node["node"] for node in rabbet.json(*line, codes=[DISAGREE])["first_divergence"]["part"]] == ["pool"]
