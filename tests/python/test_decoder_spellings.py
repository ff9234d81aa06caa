"""What a session must know of a decoder comes from its graph, whatever an exporter names or spells differently."""

import json

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, shared_folder
from onnx import numpy_helper, parser
from test_decoders import distance, feed

import rabbet
from rabbet import errors

LLAMA = ROOT / "tests/decoders/genai-llama"
IDS, LOGITS = np.load(LLAMA / "input_ids.npy"), np.load(LLAMA / "logits.npy")


def caches(model, folder, batch, length):
    config = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    zeros = np.zeros((batch, config["num_key_value_heads"], length, config["head_size"]), "f4")
    return {name: zeros for name in model.inputs if "past" in name}


def test_the_last_token_where_the_mask_covers_a_fixed_buffer():
    model = rabbet.Model(LLAMA / "model.onnx", last_token=True)
    inputs = {"input_ids": IDS[:, :6], "attention_mask": [[1] * 6 + [0, 0]], **caches(model, LLAMA, 1, 8)}
    assert distance(model.run(inputs)["logits"][:, 0], LOGITS[:, 5]) < 2e-4


def test_a_mask_of_any_name_guards_the_padding():
    source = onnx.load(LLAMA / "model.onnx")
    next(port for port in source.graph.input if port.name == "attention_mask").name = "real"
    for node in source.graph.node:
        node.input[:] = ["real" if name == "attention_mask" else name for name in node.input]
    onnx.save(source, "model.onnx")
    model = rabbet.Model("model.onnx", last_token=True)
    mask = np.array([[1] * 6, [1, 1, 0, 0, 0, 0]])
    inputs = {"input_ids": IDS[[0, 0], :6] * mask, **caches(model, LLAMA, 2, 0)}
    assert distance(model.run({**inputs, "real": mask})["logits"][:, 0], LOGITS[0, [5, 1]]) < 2e-4
    with pytest.raises(errors.UnsupportedError, match="on the right"):
        model.run({**inputs, "real": mask[:, ::-1]})


@pytest.mark.parametrize(
    "nodes",
    [
        "sums = ReduceSum <keepdims = 0> (attention_mask, axis_1) length = ReduceMax <keepdims = 0> (sums)",
        """cache_shape = Shape (PAST) old = Gather (cache_shape, index_2)
           ids_shape = Shape (input_ids) new = Gather (ids_shape, index_1) length = Add (old, new)""",
        """counts = CumSum (attention_mask, index_1) places = Sub (counts, index_1)
           highest = ReduceMax <keepdims = 0> (places) length = Add (index_1, highest)""",
    ],
    ids=["the mask's sums", "the cache and the tokens", "the highest position"],
)
def test_the_rotary_switch_is_found_however_the_length_is_measured(nodes):
    folder = shared_folder("decoders") / "phi3-longrope"
    source = onnx.load(folder / "model.onnx")
    graph = source.graph
    past = next(port.name for port in graph.input if "past" in port.name)
    next(node for node in graph.node if node.op_type.startswith("Greater")).input[0] = "length"
    for node in parser.parse_graph(f"g () => () {{ {nodes} }}").node:
        node.input[:] = [past if name == "PAST" else name for name in node.input]
        graph.node.append(node)
    constants = {"axis_1": [1], "index_1": 1, "index_2": 2}
    graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    onnx.save(source, "model.onnx")

    ids, logits = np.load(folder / "input_ids.npy"), np.load(folder / "logits.npy").reshape(71, -1)
    model = rabbet.Model("model.onnx")
    session = model.session(state=True)
    for name, zeros in caches(model, folder, 1, 0).items():
        session.set_state(name, zeros)
    feed(session, ids[:, :30])
    for position in range(30, 36):
        assert distance(feed(session, ids[:, position, None])[0, 0], logits[position]) < 1e-4
