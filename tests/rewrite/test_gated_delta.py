"""The passes that hand Gated DeltaNet to rabbet's kernel give what the vendor's own operators give."""

import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.driver import shared_folder
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ON_ONNXRUNTIME = ("--backend", "onnxruntime")


def save_node(op_type, inputs, outputs=("output", "final"), domain="com.microsoft", opset=22, **attributes):
    """`inputs` maps names to arrays, in the operator's order; None leaves one out."""
    given = {name: value for name, value in inputs.items() if value is not None}
    node = helper.make_node(
        op_type, [name if name in given else "" for name in inputs], outputs, domain=domain, **attributes
    )
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in given.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        helper.make_model(helper.make_graph([node], "one", ports, results), opset_imports=opsets, ir_version=10),
        "model.onnx",
    )
    return given


def run(rabbet, model, inputs, *flags):
    Path("data").mkdir(exist_ok=True)
    for name, value in inputs.items():
        np.save(f"data/{name}", value)
    report = rabbet.json("run", model, "--data", "data", "--output-dir", "out", *ON_ONNXRUNTIME, *flags)
    return report["rewrites"], {output["name"]: np.load(output["file"]) for output in report["outputs"]}


def assert_like_the_vendor(rabbet, inputs, rewrites, model="model.onnx", bound=1e-5, flags=()):
    passes, ours = run(rabbet, model, inputs, "--threads", 2, *flags)
    no_passes, theirs = run(rabbet, model, inputs, "--no-rewrite", *flags)
    assert ([name for name in passes if "delta" in name or "linear" in name], no_passes) == (rewrites, [])
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name], expected, rtol=0, atol=bound * np.abs(expected).max(initial=0), strict=True, err_msg=name
        )


class Random:
    def __init__(self):
        self.generator = np.random.default_rng(5)

    def normal(self, *shape):
        return self.generator.standard_normal(shape, np.float32)

    def fractions(self, *shape):
        return self.generator.random(shape, np.float32)

    def unit(self, *shape):
        values = self.normal(*shape)
        return values / np.linalg.norm(values, axis=-1, keepdims=True)


def attention_inputs(tokens=19, query_heads=2, key_heads=2, heads=2, decay_width=1, betas=None, past=True):
    random = Random()
    return {
        "query": random.normal(2, tokens, query_heads * 12),
        "key": random.unit(2, tokens, key_heads, 12).reshape(2, tokens, -1),
        "value": random.normal(2, tokens, heads * 20),
        "past": random.normal(2, heads, 12, 20) if past else None,
        "decay": -random.fractions(2, tokens, heads * decay_width),
        "beta": random.fractions(2, tokens, betas or heads),
    }


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"tokens": 1},
        {"tokens": 1100},
        {"decay_width": 12},
        {"betas": 1},
        {"past": False},
        {"query_heads": 6},
        {"heads": 4},
        {"key_heads": 1},
    ],
    ids=str,
)
def test_linear_attention(rabbet, sizes):
    heads = {"q_num_heads": sizes.get("query_heads", 2), "kv_num_heads": sizes.get("heads", 2)}
    inputs = save_node("LinearAttention", attention_inputs(**sizes), **heads)
    assert_like_the_vendor(rabbet, inputs, ["linear_attention"])


def test_linear_attention_updates_its_state_in_place(rabbet):
    inputs = save_node(
        "LinearAttention", attention_inputs(), domain="", opset=27, q_num_heads=2, kv_num_heads=2, scale=0.3
    )
    assert_like_the_vendor(rabbet, inputs, ["linear_attention"], flags=["--state", "final=past"])
    assert "in place" in rabbet("run", "model.onnx", "--data", "data", "--state", "final=past", "--verbose").err


@pytest.mark.parametrize("change", [{"update_rule": "gated"}, {"state_window": 1}, {"dtype": np.float16}], ids=str)
def test_linear_attention_that_is_not_understood_is_left_alone(rabbet, change):
    attributes = {"q_num_heads": 2, "kv_num_heads": 2, **change}
    dtype = attributes.pop("dtype", np.float32)
    save_node(
        "LinearAttention", {name: value.astype(dtype) for name, value in attention_inputs().items()}, **attributes
    )
    result = rabbet("compile", "model.onnx", *ON_ONNXRUNTIME, "--json", codes=(0, 1))
    vendor = rabbet("compile", "model.onnx", *ON_ONNXRUNTIME, "--no-rewrite", codes=(0, 1))
    assert result.err == vendor.err
    assert result.code or result.json["rewrites"] == []


def test_shapes_that_do_not_fit_are_an_error(rabbet):
    inputs = attention_inputs()
    save_node("LinearAttention", {**inputs, "beta": inputs["beta"][:, :5]}, q_num_heads=2, kv_num_heads=2)
    assert "beta 2x5x2" in rabbet.error("run", "model.onnx", "--random", *ON_ONNXRUNTIME)


def test_onnxs_own_linear_attention_cases(rabbet):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases("LinearAttention") if len(case.model.graph.node) == 1]
    rewritten = 0
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        onnx.save(case.model, "model.onnx")
        rule = {attribute.name: attribute.s for attribute in graph.node[0].attribute}.get("update_rule", b"gated_delta")
        if rule != b"gated_delta" or any(value.dtype != np.float32 for value in inputs):
            continue
        shutil.rmtree("data", ignore_errors=True)
        passes, results = run(rabbet, "model.onnx", dict(zip((port.name for port in graph.input), inputs, strict=True)))
        assert passes == ["linear_attention"], case.name
        for port, expected in zip(graph.output, outputs, strict=True):
            np.testing.assert_allclose(results[port.name], expected, case.rtol, case.atol, err_msg=case.name)
        rewritten += 1
    assert rewritten >= 5


def delta_net_inputs(lead=(14,), offsets=None, channels=(), packed=False, past=True, gated=False, key_scale=1):
    random = Random()
    query, key, value = random.normal(*lead, 2, 16), key_scale * random.unit(*lead, 2, 16), random.normal(*lead, 4, 24)
    if packed:
        query, key, value = np.concatenate([part.reshape(*lead, -1) for part in (query, key, value)], -1), None, None
    return {
        "query": query,
        "key": key,
        "value": value,
        "offsets": offsets and np.int32(offsets),
        "decay": -random.fractions(*lead, 4, *channels),
        "beta": random.fractions(*lead, 4),
        "past": random.normal(len(offsets) - 1 if offsets else 2, 4, 24, 16) if past else None,
        "a_log": random.normal(4) if gated else None,
        "bias": random.normal(4, *channels) if gated else None,
    }


@pytest.mark.parametrize(
    ("sizes", "attributes"),
    [
        ({}, {}),
        ({"lead": (2, 1)}, {"scale": 0.5}),
        ({"lead": (2, 21), "channels": (16,)}, {}),
        ({"offsets": [0, 1, 1, 14]}, {}),
        ({"offsets": [0, 5, 14], "past": False}, {}),
        ({"packed": True}, {}),
        ({"key_scale": 3}, {"qk_l2_norm": 1, "beta_activation": "sigmoid"}),
        ({"key_scale": 1e-6}, {"qk_l2_norm": 1}),
        ({"gated": True}, {"gate_activation": "softplus"}),
        ({"gated": True, "channels": (16,)}, {"gate_activation": "kda", "gate_lower_bound": -3.0}),
    ],
    ids=str,
)
def test_gated_delta_net(rabbet, sizes, attributes):
    inputs = save_node("GatedDeltaNet", delta_net_inputs(**sizes), **attributes)
    assert_like_the_vendor(
        rabbet, inputs, ["gated_delta_net"], flags=["--state", "final=past"] if "past" in inputs else []
    )


@pytest.fixture
def qwen():
    return shared_folder("qwen3.5-tiny")


def qwen_inputs():
    """A batch of two, some way into a sequence."""
    random = Random()
    inputs = {"input_ids": random.generator.integers(0, 251, (2, 1))}
    for layer in range(3):
        inputs[f"past.{layer}.conv"] = random.normal(2, 256, 3)
        inputs[f"past.{layer}.recurrent"] = random.normal(2, 4, 32, 32)
    return inputs | {f"past_key_values.3.{part}": random.normal(2, 1, 4, 256) for part in ("key", "value")}


def test_whole_layers_become_one_operator(rabbet, qwen):
    assert_like_the_vendor(rabbet, qwen_inputs(), ["gated_delta_layer"], qwen / "model.onnx")
    shutil.rmtree("data")
    ids = np.load(qwen / "input_ids.npy")
    assert_like_the_vendor(
        rabbet,
        {"input_ids": np.concatenate([ids, ids[:, ::-1]])},
        ["gated_delta_layer"],
        qwen / "model.onnx",
        bound=1e-4,
    )


def named(model, suffix):
    return next(node for node in model.graph.node if node.name.endswith(f"layers.0/linear_attn/{suffix}"))


def save_first_layer(qwen, tokens, size=1):
    """The first layer alone, from its projections on, and inputs for it."""
    model = onnx.load(qwen / "model.onnx")
    nodes = [node for node in model.graph.node if "layers.0/linear_attn/" in node.name]
    projections = {node.output[0]: node for node in nodes if node.op_type == "MatMul"}
    nodes = [node for node in nodes if node.output[0] not in projections]
    used = {name for node in nodes for name in node.input}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    inputs = {name: value for name, value in qwen_inputs().items() if name.startswith("past.0.")}
    inputs["past.0.conv"] *= size
    for index, name in enumerate(sorted(used & projections.keys())):
        inputs[f"projection{index}"] = size * Random().normal(2, tokens, constants[projections[name].input[1]].dims[1])
        nodes.insert(0, helper.make_node("Identity", [f"projection{index}"], [name]))
    nodes[:0] = [node for node in model.graph.node if node.op_type == "Constant" and node.output[0] in used]
    nodes.append(helper.make_node("Identity", [named(model, "GatedRMSNorm").output[0]], ["output"]))
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape) for name, value in inputs.items()]
    results = [
        helper.make_empty_tensor_value_info(name) for name in ("output", "present.0.conv", "present.0.recurrent")
    ]
    graph = helper.make_graph(nodes, "layer", ports, results, [constants[name] for name in used & constants.keys()])
    onnx.save(helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version), "model.onnx")
    return inputs


@pytest.mark.parametrize(("tokens", "size"), [(0, 1), (1100, 1), (30, 1e-19)])
def test_a_layer_on_no_tokens_on_many_and_on_tiny_values(rabbet, qwen, tokens, size):
    assert_like_the_vendor(rabbet, save_first_layer(qwen, tokens, size), ["gated_delta_layer"], bound=1e-4)


def expose_a_value(model):
    model.graph.output.append(helper.make_empty_tensor_value_info(named(model, "split_qkv/Split").output[2]))


def use_another_norm(model):
    next(item for item in named(model, "k_l2norm/LpNormalization").attribute if item.name == "p").i = 1


def gate_with_sigmoid(model):
    named(model, "GatedRMSNorm").attribute.append(helper.make_attribute("activation", "sigmoid"))


def swap_query_and_key(model):
    outputs = named(model, "split_qkv/Split").output
    outputs[0], outputs[1] = outputs[1], outputs[0]


def scale_each_channel(model):
    model.graph.initializer.append(numpy_helper.from_array(np.linspace(0.1, 0.2, 64, dtype=np.float32), "scales"))
    named(model, "q_scaled/Mul").input[1] = "scales"


@pytest.mark.parametrize(
    "change", [expose_a_value, use_another_norm, gate_with_sigmoid, swap_query_and_key, scale_each_channel]
)
def test_a_layer_that_differs_keeps_its_nodes(rabbet, qwen, change):
    model = onnx.load(qwen / "model.onnx")
    change(model)
    onnx.save(model, "model.onnx")
    assert_like_the_vendor(rabbet, qwen_inputs(), ["gated_delta_layer", "linear_attention"])


def test_a_rewritten_model_finds_weights_through_a_hubs_links(rabbet, qwen):
    for folder in ("blobs", "snapshot"):
        Path(folder).mkdir()
    for index, name in enumerate(("model.onnx", "model.onnx.data")):
        shutil.copy(qwen / name, f"blobs/{index}")
        Path("snapshot", name).symlink_to(f"../blobs/{index}")
    assert_like_the_vendor(rabbet, qwen_inputs(), ["gated_delta_layer"], "snapshot/model.onnx")
