"""--last-token gives the last position's logits, and leaves the state as it would have been."""

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, shared_folder
from onnx import TensorProto, helper, numpy_helper

DECODERS = ROOT / "tests/decoders"


def assert_keeps_the_last(rabbet, *arguments):
    whole = rabbet.outputs(*arguments)
    last = rabbet.outputs(*arguments, "--last-token")
    assert "last_token" in rabbet.json("run", *arguments, "--last-token")["rewrites"]
    assert whole["logits"].shape[1] > 1
    for name, expected in {**whole, "logits": whole["logits"][:, -1:]}.items():
        np.testing.assert_allclose(last[name], expected, atol=1e-5 * np.abs(expected).max(), strict=True, err_msg=name)


@pytest.mark.parametrize("name", ["genai-llama", "optimum-llama"])
def test_exported_decoders(rabbet, backend, name):
    assert_keeps_the_last(rabbet, DECODERS / name / "model.onnx", "--data", DECODERS / name, "--backend", backend)


def test_a_merged_decoder(rabbet):
    assert_keeps_the_last(rabbet, DECODERS / "optimum-t5/decoder_model_merged.onnx", "--data", DECODERS / "optimum-t5")


@pytest.mark.parametrize("flags", [[], ["--no-rewrite"]], ids=str)
def test_a_hybrid_decoder(rabbet, flags):
    folder = shared_folder("qwen3.5-tiny")
    assert_keeps_the_last(rabbet, folder / "model.onnx", "--data", folder, *flags)


def save(nodes, outputs=("logits",), opset=17, rank=3):
    shape = ["batch", "positions", 4][3 - rank :]
    weights = {"matrix": (4, 4), "bias": (4,), "per_position": (3, 4)}
    constants = [
        numpy_helper.from_array(np.random.default_rng(1).random(size, np.float32), name)
        for name, size in weights.items()
    ]
    x, *results = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in ("x", *outputs))
    graph = helper.make_graph(
        [helper.make_node(op, inputs.split(), [output], **more) for op, inputs, output, more in nodes],
        "head",
        [x],
        results,
        constants,
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), "model.onnx")


HEAD = [("MatMul", "hidden matrix", "scores", {}), ("Add", "scores bias", "logits", {})]


@pytest.mark.parametrize(
    ("nodes", "settings"),
    [
        ([("Softmax", "x", "hidden", {"axis": 1}), *HEAD], {}),
        ([("Softmax", "x", "logits", {"axis": 1})], {}),
        ([("Add", "x per_position", "hidden", {}), *HEAD], {}),
        ([("LayerNormalization", "x per_position", "hidden", {"axis": 1}), *HEAD], {}),
        ([("Tanh", "x", "hidden", {}), *HEAD], {"outputs": ("hidden", "logits")}),
        ([("Tanh", "x", "hidden", {}), *HEAD], {"opset": 9}),
    ],
    ids=[
        "mixing before the head",
        "no head",
        "a constant for each position",
        "a norm over positions",
        "another output",
        "old opset",
    ],
)
def test_only_what_treats_positions_apart_is_narrowed(rabbet, nodes, settings):
    save(nodes, **settings)
    assert_keeps_the_last(rabbet, "model.onnx", "--random", "--shape", "x=2x3x4")


def test_a_model_that_imports_no_default_opset(rabbet):
    save([("Gelu", "x", "logits", {"domain": "com.microsoft"})])
    model = onnx.load("model.onnx")
    model.opset_import[0].CopyFrom(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, "model.onnx")
    assert_keeps_the_last(rabbet, "model.onnx", "--random", "--shape", "x=2x3x4", "--backend", "onnxruntime")


def test_a_model_without_positions_is_refused(rabbet):
    save([("Tanh", "x", "logits", {})], rank=2)
    assert "[batch, positions, words]" in rabbet.error("compile", "model.onnx", "--last-token")
