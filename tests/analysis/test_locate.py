"""--locate and --save-repro on graphs that are less tidy than the recorded cases."""

from pathlib import Path

import numpy as np
import onnx
from cli.driver import DISAGREE
from cli.models import misoptimised, port, save, write
from onnx import numpy_helper
from onnx.helper import make_node

LINE = ("verify", "model.onnx", "--input", "x=[2,3,4,5]", "--input", "z=[20,30,40,50]", "--save-repro", "part")
ONE = numpy_helper.from_array(np.int64(1), "one")


def fault(x="x", z="z", y="y"):
    """ONNX Runtime's optimiser takes (1 / x) * z for z / x, which in integers it is not."""
    return [make_node("Div", ["one", x], [f"1/{y}"], f"div {y}"), make_node("Mul", [f"1/{y}", z], [y], f"mul {y}")]


def integers(*names):
    return [port(name, "i8", [4]) for name in names]


def assert_found_and_reproduced(rabbet, *flags):
    misoptimised(Path("model.onnx"))
    found = rabbet.json(*LINE, *flags, codes=[DISAGREE])["first_divergence"]
    assert ([node["node"] for node in found["part"]], found["reproduces"]) == (["div y", "mul y"], True)
    onnx.checker.check_model("part/model.onnx", full_check=True)


def test_nodes_may_be_out_of_order(rabbet):
    save([*reversed(fault(x="a")), make_node("Abs", ["x"], ["a"])], integers("x", "z"), integers("y"), [ONE])
    assert_found_and_reproduced(rabbet)


def test_a_part_is_given_the_state_that_it_reads(rabbet):
    nodes = [make_node("Add", ["past", "z"], ["next"]), *fault(z="next")]
    save(nodes, integers("x", "z", "past"), integers("y", "next"), [ONE])
    assert_found_and_reproduced(rabbet, "--state", "next=past")


def test_a_node_that_leads_to_no_output_at_fault_is_not_named(rabbet):
    nodes = [*fault(y="masked"), make_node("Sub", ["masked", "masked"], ["zero"]), *fault(x="z", z="z")]
    save(nodes, integers("x", "z"), integers("y", "zero"), [ONE])
    assert_found_and_reproduced(rabbet)


def test_a_part_is_not_mixed_with_files_that_are_there(rabbet):
    save(fault(), integers("x", "z"), integers("y"), [ONE])
    write("part/test_data_set_0/input_2.pb", "mine")
    assert "exists" in rabbet.error(*LINE) and not Path("part/model.onnx").exists()


def test_a_node_inside_a_function_is_found(rabbet):
    body = onnx.helper.make_function(
        "local", "f", ["one", "x", "z"], ["y"], fault(), [onnx.helper.make_opsetid("", 11)]
    )
    model = onnx.load(
        save(
            [make_node("f", ["one", "x", "z"], ["y"], "call", domain="local")], integers("x", "z"), integers("y"), [ONE]
        )
    )
    model.functions.append(body)
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    onnx.save(model, "model.onnx")
    misoptimised(Path("model.onnx"))
    found = rabbet.json(*LINE, codes=[DISAGREE])["first_divergence"]
    assert (found["node"], [node["op"] for node in found["part"]], found["reproduces"]) == (
        "call",
        ["Div", "Mul"],
        True,
    )
