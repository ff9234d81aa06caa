"""What the vendor gets right when it is called directly is right through the cache, cold and warm."""

import json

import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import shared_folder
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from tflite_writer import Graph, Type, serialise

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


def test_a_rotary_embedding_in_plain_operators_inside_a_branch_on_openvino(rabbet):
    steps = ["Mul a cos ac", "Mul b sin bs", "Sub ac bs f", "Mul b cos bc", "Mul a sin as", "Add bc as g"]
    shape = [1, 4, "n", 16]
    branches = {}
    for side in "then", "else":
        nodes = [helper.make_node("Split", ["x", "halves"], [f"{side}_a", f"{side}_b"], axis=-1)]
        for op_type, *names in map(str.split, steps):
            names = [name if name in ("cos", "sin") else f"{side}_{name}" for name in names]
            nodes.append(helper.make_node(op_type, names[:2], names[2:]))
        nodes.append(helper.make_node("Concat", [f"{side}_f", f"{side}_g"], [side], axis=-1))
        halves = numpy_helper.from_array(np.array([8, 8]), "halves")
        branches[f"{side}_branch"] = helper.make_graph(nodes, side, [], [models.port(side, "f4", shape)], [halves])
    tables = [models.port(name, "f4", [1, 1, "n", 8]) for name in ("cos", "sin")]
    inputs = [models.port("x", "f4", shape), *tables, models.port("flag", "?", [])]
    models.save([helper.make_node("If", ["flag"], ["y"], **branches)], inputs, [models.port("y", "f4", shape)], [])
    sizes = {"x": (1, 4, 5, 16), "cos": (1, 1, 5, 8), "sin": (1, 1, 5, 8)}
    feeds = {name: RANDOM.normal(size=size).astype(np.float32) for name, size in sizes.items()}
    assert PLAIN_FORM in check_against_onnx(rabbet, "openvino", {**feeds, "flag": np.array(True)})
    for flags, outcome in ([], ("hit", None)), (["--retry-compile"], ("miss", "compile retried")):
        report = rabbet.json("run", "model.onnx", "--data", "inputs", "--backend", "openvino", *flags)
        assert (report["cache"], report["miss_reason"]) == outcome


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


def test_a_limit_that_only_the_saved_form_passes_does_not_outlast_the_open(rabbet):
    """The optimiser folds the table, which makes 4 MiB of a tiny source."""
    nodes = [
        helper.make_node("Range", ["zero", "count", "one"], ["table"]),
        helper.make_node("Gather", ["table", "x"], ["y"]),
    ]
    constants = [numpy_helper.from_array(np.array(v), n) for n, v in [("zero", 0), ("count", 1 << 19), ("one", 1)]]
    models.save(nodes, [models.port("x", "i8", [1])], [models.port("y", "i8", [1])], constants)
    assert "limit" in rabbet.error("compile", "model.onnx", "--backend", "onnxruntime", "--compile-output", "1M")
    assert PLAIN_FORM not in check_against_onnx(rabbet, "onnxruntime", {"x": np.array([7])})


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


@pytest.mark.parametrize("second_scale", [0.1, 0.5])
def test_biases_that_are_one_buffer_dequantised_twice(rabbet, second_scale):
    weights, codes = RANDOM.normal(size=(32, 32)).astype(np.float32), RANDOM.integers(-100, 100, 32, np.int8)
    x = RANDOM.normal(size=(4, 32)).astype(np.float32)
    graph = Graph().tensor("x y z", [4, 32]).ports("x", "y z").constant("w", weights)
    scales = {"y": 0.1, "z": second_scale}
    for output, scale in scales.items():
        stored, bias = f"{output}_codes", f"{output}_bias"
        graph.data[stored] = codes
        graph.tensor(stored, [32], Type.INT8, scale=[scale], zeroPoint=[0]).tensor(bias, [32])
        graph.node("DEQUANTIZE", stored, bias).node("FULLY_CONNECTED", f"x w {bias}", output, "FullyConnected")
    models.write("model.tflite", serialise(graph, share_buffers=True))
    expected = {output: x @ weights.T + codes * scale for output, scale in scales.items()}
    printed = run_twice(rabbet, "model.tflite", expected, "--input", models.write("x.npy", x), backend="litert")
    assert (PLAIN_FORM in printed) == (second_scale != 0.1)
