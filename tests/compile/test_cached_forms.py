"""What the vendor gets right when it is called directly is right through the cache, cold and warm."""

import json

import numpy as np
import pytest
from cli import models
from cli.driver import shared_folder
from onnx.reference import ReferenceEvaluator
from tflite_writer import Graph, Type, serialise

import onnx
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(17)
PLAIN_FORM = "each open of"


def run_twice(rabbet, path, expected, *flags, backend, rtol=1e-3, atol=1e-4):
    """Gives what the warm open printed on stderr."""
    for outcome in "miss", "hit":
        result = rabbet("run", path, *flags, "--output-dir", "out", "--json")
        assert (result.json["cache"], result.json["backend"], result.json["optimized"]) == (outcome, backend, True)
        found = {output["name"]: np.load(output["file"]) for output in result.json["outputs"]}
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, rtol=rtol, atol=atol, err_msg=name)
    return result.err


@pytest.mark.parametrize(
    ("name", "vendor", "is_mended"),
    [
        ("tflite_int8_layer_called_twice", "litert", False),
        ("tflite_shared_buffer_two_shapes", "litert", False),
        ("lstm_torch_batch2", "openvino", False),
        ("lstm_forward_dyn", "openvino", False),
        ("fp16_if_then_resize", "onnxruntime", True),
        ("fp16_if_outer_weight", "onnxruntime", True),
        ("split_sizes_saved_outside", "onnxruntime", True),
    ],
)
def test_reported_faults(rabbet, name, vendor, is_mended):
    folder = shared_folder("faults") / name
    (case,) = (case for case in json.loads((folder.parent / "cases.json").read_text()) if case["name"] == name)
    if vendor == "litert":
        path, data = folder / "model.tflite", folder / "data"
        outputs = [port["name"] for port in rabbet.json("inspect", path)["outputs"]]
        expected = {name: np.load(data / f"{name}.npy") for name in outputs}
    else:
        path, data = folder / "model.onnx", folder / "test_data_set_0"
        expected = {
            port.name: numpy_helper.to_array(onnx.load_tensor(data / f"output_{i}.pb"))
            for i, port in enumerate(onnx.load(path).graph.output)
        }
    tolerance = {key: case["tolerance"][key] for key in ("rtol", "atol")}
    printed = run_twice(rabbet, path, expected, "--data", data, *case["flags"], backend=vendor, **tolerance)
    assert (PLAIN_FORM in printed) != is_mended


def weight(name, *shape):
    return numpy_helper.from_array(RANDOM.normal(size=shape).astype(np.float32) / 2, name)


def check_against_onnx(rabbet, backend, feeds, *flags):
    evaluator = ReferenceEvaluator("model.onnx")
    expected = dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
    for name, values in feeds.items():
        models.write(f"inputs/{name}.npy", values)
    return run_twice(rabbet, "model.onnx", expected, "--data", "inputs", "--backend", backend, *flags, backend=backend)


@pytest.mark.parametrize("in_branch", [False, True], ids=["main graph", "branch"])
@pytest.mark.parametrize(("op_type", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layers_on_openvino(rabbet, op_type, gates, in_branch):
    weights = [weight("w", 1, gates * 5, 4), weight("r", 1, gates * 5, 5)]
    y = models.port("y", "f4", [3, 1, 2, 5])
    nodes = [helper.make_node(op_type, ["x", "w", "r"], ["y"], hidden_size=5)]
    if in_branch:
        branches = {
            f"{side}_branch": helper.make_graph(
                [helper.make_node(op_type, ["x", "w", "r"], [side], hidden_size=5)],
                side,
                [],
                [models.port(side, "f4", [3, 1, 2, 5])],
            )
            for side in ("then", "else")
        }
        nodes = [helper.make_node("If", ["flag"], ["y"], **branches)]
    models.save(nodes, [models.port("x", "f4", [3, 2, 4]), models.port("flag", "?", [])], [y], weights)
    # The plain form copies the weights, wherever below the model they are.
    model = onnx.load("model.onnx")
    models.write("data/placeholder", "")
    onnx.save(model, "model.onnx", save_as_external_data=True, location="data/weights", size_threshold=0)
    feeds = {"x": RANDOM.normal(size=(3, 2, 4)).astype(np.float32), "flag": np.array(True)}
    assert "recurrent layers" in check_against_onnx(rabbet, "openvino", feeds)


@pytest.mark.parametrize("flags", [[], ["--shape", "x=300"]], ids=str)
def test_onnx_runtime_loads_the_source_when_its_saved_form_cannot_be_mended(rabbet, flags):
    """These sizes are int32, which no mend takes out of the external file."""
    sizes = numpy_helper.from_array(np.ones(300, np.int32), "sizes")
    nodes = [
        helper.make_node("SplitToSequence", ["x", "sizes"], ["parts"]),
        helper.make_node("ConcatFromSequence", ["parts"], ["y"], axis=0, new_axis=1),
    ]
    models.save(nodes, [models.port("x", "f4", ["n" if flags else 300])], [models.port("y", "f4", [300, 1])], [sizes])
    printed = check_against_onnx(rabbet, "onnxruntime", {"x": np.arange(300, dtype=np.float32)}, *flags)
    assert "has onnxruntime optimise its source again" in printed


def test_a_model_that_the_vendor_refuses_gets_the_vendors_own_words(rabbet):
    ports = [models.port("x", "f4", [1])], [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])]
    models.save([helper.make_node("NoSuchOperator", ["x"], ["y"])], *ports)
    message = rabbet.error("compile", "model.onnx", "--backend", "onnxruntime")
    assert "NoSuchOperator" in message and "load back" not in message


def dense_signature(key, rows, codes, scale, half=False):
    graph = Graph(key).tensor("x", [rows, 32]).tensor("y", [rows, 16]).ports("x", "y")
    if half:
        graph.constant("stored", codes, "float16").tensor("w", [16, 32]).node("DEQUANTIZE", "stored", "w")
    else:
        graph.data["w"] = codes
        graph.tensor("w", [16, 32], Type.INT8, scale=[scale], zeroPoint=[0])
    return graph.node("FULLY_CONNECTED", "x w -", "y", "FullyConnected")


@pytest.mark.parametrize("second_scale", [0.5, 0.25])
def test_signatures_that_share_a_buffer_keep_the_weight_cache_only_if_they_read_it_alike(rabbet, second_scale):
    codes = RANDOM.integers(-100, 100, (16, 32), np.int8)
    graphs = dense_signature("prefill", 4, codes, 0.5), dense_signature("decode", 1, codes, second_scale)
    models.write("model.tflite", serialise(*graphs, share_buffers=True))
    # The vendor rounds activations to 8 bits here, and these survive that.
    x = np.sign(RANDOM.normal(size=(4, 32))).astype(np.float32)
    for entry, rows, scale in ("prefill", 4, 0.5), ("decode", 1, second_scale):
        flags = "--entry", entry, "--input", models.write("x.npy", x[:rows])
        printed = run_twice(rabbet, "model.tflite", {"y": x[:rows] @ codes.T * scale}, *flags, backend="litert", atol=5)
        assert (PLAIN_FORM in printed) == (second_scale != 0.5)


def test_float16_weights_that_share_a_buffer_in_two_shapes(rabbet):
    values = RANDOM.normal(size=(16, 32)).astype(np.float16)
    graph = dense_signature("serving_default", 1, values, 1, half=True).tensor("z", [1, 32]).tensor("v", [32, 16])
    graph.constant("other", values.reshape(32, 16), "float16").node("DEQUANTIZE", "other", "v")
    graph.node("FULLY_CONNECTED", "y v -", "z", "FullyConnected").ports("", "z")
    models.write("model.tflite", serialise(graph, share_buffers=True))
    x = RANDOM.normal(size=(1, 32)).astype(np.float32)
    z = x @ values.T.astype(np.float32) @ values.reshape(32, 16).T.astype(np.float32)
    run_twice(rabbet, "model.tflite", {"z": z}, "--input", models.write("x.npy", x), backend="litert", atol=1e-2)
