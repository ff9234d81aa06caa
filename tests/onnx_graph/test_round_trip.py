"""A model that is read and written back means what it did, and keeps all that rabbet does not understand."""

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, assert_same
from onnx import parser
from onnx_graph.probe import probe, run_on_vendor

X = np.array([-1, 0, 2], np.float32)


def parse(body, functions=""):
    head = '<ir_version: 10, opset_import: ["" : 21, "local" : 1, "strange" : 1]>\n'
    return parser.parse_model(head + body + functions)


def function(text, opset=21):
    return f'\n<domain: "local", opset_import: ["" : {opset}, "local" : 1]>\n{text}'


def written_back(model):
    return onnx.load_from_string(probe([model])[0]["written"])


def op_types(graph):
    return [node.op_type for node in graph.node]


@pytest.mark.parametrize("name", ["optimum-llama/model.onnx", "optimum-t5/decoder_model_merged.onnx"])
def test_an_export_comes_back_with_its_ports_and_its_live_nodes(name):
    model = onnx.load(ROOT / "tests/decoders" / name)
    back = written_back(model)
    onnx.checker.check_model(back)
    assert (back.graph.input, back.graph.output) == (model.graph.input, model.graph.output)
    assert op_types(back.graph) == op_types(model.graph)


def test_an_unknown_node_passes_through_untouched():
    model = parse("""main (float[3] x) => (float[3] y) {
        y = strange.Thing <rates: floats = [1.5, 2.0], words: strings = ["a", "b"]> (x, "", x)
        unread = strange.Logger (y)
    }""")
    model.graph.node[0].doc_string = "kept"
    model.graph.node[0].metadata_props.add(key="a", value="b")
    model.doc_string = "kept too"
    assert written_back(model) == model


def test_nodes_are_put_in_order_also_by_what_subgraphs_read():
    model = parse("""main (float[3] x, bool c) => (float[3] y) {
        y = If (c) <then_branch = a () => (float[3] p) { p = Neg (q) q = Abs (late) },
                    else_branch = b () => (float[3] r) { r = Identity (x) }>
        late = Relu (early)
        early = Neg (x)
    }""")
    back = written_back(model)
    onnx.checker.check_model(back)
    assert_same(run_on_vendor(back, {"x": X, "c": np.array(True)})["y"], -np.maximum(-X, 0))


def test_functions_are_inlined_with_their_attributes_and_absent_inputs():
    model = parse(
        """main (float[3] x, bool c) => (float[3] y, float[3] z) {
            low = Constant <value_float = -0.25> ()
            t, same = local.outer <slope = 0.5> (x, c)
            u = local.inner (same, low)
            y = Add (t, u)
            z = local.inner <rate = 2.0> (x)
        }""",
        function("""outer <slope> (a, c) => (b, copy) {
            t = local.inner <rate: float = @slope> (a)
            b = If (c) <then_branch = g () => (float[3] p) { p = LeakyRelu <alpha: float = @slope> (t) },
                        else_branch = h () => (float[3] p) { p = Identity (t) }>
            copy = Identity (a)
        }""")
        + function(
            "inner <rate: float = 0.125> (a, low) => (b) { t = LeakyRelu <alpha: float = @rate> (a) b = Clip (t, low) }"
        ),
    )
    found = probe([model])[0]
    back = onnx.load_from_string(found["written"])
    onnx.checker.check_model(back)
    assert not {"outer", "inner"} & set(op_types(back.graph))
    assert found["values"]["t"]["dtype"] == onnx.TensorProto.FLOAT
    results = run_on_vendor(back, {"x": X, "c": np.array(True)})
    assert_same(results["y"], np.array([-0.375, 0, 4], np.float32))
    assert_same(results["z"], np.array([-2, 0, 2], np.float32))


def test_a_function_of_another_opset_stays_a_call():
    model = parse(
        "main (float[3] x) => (float[3] y) { y = local.f (x) }", function("f (a) => (b) { b = Softmax (a) }", 11)
    )
    assert op_types(written_back(model).graph) == ["f"]


def test_a_function_that_calls_itself_is_not_expanded_for_ever():
    body = "f (a) => (b) { t = local.f (a) b = local.f (t) }"
    model = parse("main (float[3] x) => (float[3] y) { y = local.f (x) }", function(body))
    assert set(op_types(written_back(model).graph)) == {"f"}


@pytest.mark.parametrize("nodes", ["y = Neg (t) t = Abs (y)", "y = Neg (x) y = Abs (x)", "y = Neg (missing)"])
def test_a_broken_graph_stays_broken(nodes):
    back = written_back(parse(f"main (float[3] x) => (float[3] y) {{ {nodes} }}"))
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(back)
