"""GroupQueryAttention on rabbet's kernel gives the vendor's results and the vendor's caches."""

import numpy as np
import onnx
import pytest
from cli.models import port
from helpers import needs_fast_products
from onnx import helper, numpy_helper

import rabbet
from rabbet import errors

pytestmark = needs_fast_products
RANDOM = np.random.default_rng(19)
POSITIONS = 400


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


class Layer:
    def __init__(self, heads=6, cache_heads=2, size=32, packed=True, pairs=16, norms=False, sinks=False, **attributes):
        self.cache_heads, self.size = cache_heads, size
        widths = {"q": heads * size, "k": cache_heads * size, "v": cache_heads * size}
        self.widths = {"q": sum(widths.values())} if packed else widths
        angles = RANDOM.uniform(0, 6, (POSITIONS, pairs)).astype("f4")
        constants = {"cos": np.cos(angles), "sin": np.sin(angles)} if pairs else {}
        constants |= {"q_norm": normal(size), "k_norm": normal(size)} if norms else {}
        constants |= {"sinks": normal(heads)} if sinks else {}
        self.constants = constants
        inputs = [port(name, "f4", ["batch", f"{name}_tokens", width]) for name, width in self.widths.items()]
        inputs += [port(name, "f4", ["batch", cache_heads, "past", size]) for name in ("past_k", "past_v")]
        inputs += [port("last", "i4", ["batch"]), port("total", "i4", [])]
        given = {*constants, *(item.name for item in inputs)}
        names = ["q", "k", "v", "past_k", "past_v", "last", "total", "cos", "sin", "", "", "sinks", "", ""]
        names = [name if name in given else "" for name in [*names, "q_norm", "k_norm"]]
        outputs = ["y", "present_k", "present_v"]
        attributes |= {"num_heads": heads, "kv_num_heads": cache_heads, "do_rotary": int(pairs > 0)}
        node = helper.make_node("GroupQueryAttention", names, outputs, domain="com.microsoft", **attributes)
        tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
        graph = helper.make_graph([node], "test", inputs, [port(name, "f4", None) for name in outputs], tensors)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), "model.onnx")
        self.ours = rabbet.Model("model.onnx", backend="onnxruntime")

    def inputs(self, lengths, tokens, past, total):
        inputs = {name: normal(len(lengths), tokens, width) for name, width in self.widths.items()}
        inputs |= {name: normal(len(lengths), self.cache_heads, past, self.size) for name in ("past_k", "past_v")}
        return inputs | {"last": np.int32(lengths) - 1, "total": np.int32(total)}


# The rows' lengths, the new tokens, the positions of the past, and the total length.
RUNS = [
    ([70], 70, 0, 70),
    ([3], 3, 0, 3),
    ([1], 1, 0, 1),
    ([40, 7, 25], 40, 0, 40),
    ([300], 1, 299, 300),
    ([150, 20], 1, 149, 150),
    ([130], 30, 100, 130),
    ([12], 2, 64, 12),
]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"packed": False, "pairs": 0},
        {"heads": 4, "cache_heads": 4, "size": 80, "pairs": 16},
        {"heads": 14, "cache_heads": 1, "size": 16, "pairs": 8, "rotary_interleaved": 1},
        {"size": 24, "pairs": 0, "scale": 0.3, "softcap": 2.5},
        {"local_window_size": 9},
    ],
    ids=str,
)
def test_the_results_and_the_caches_are_the_vendors(settings):
    layer = Layer(**settings)
    vendor = rabbet.Model("model.onnx", backend="onnxruntime", no_rewrite=True)
    assert list(layer.ours.info.rewrites) == ["attention"]
    for lengths, *sizes in RUNS:
        inputs = layer.inputs(lengths, *sizes)
        found, expected = layer.ours.run(inputs), vendor.run(inputs)
        for name in expected:
            assert found[name].shape == expected[name].shape
            # What a row has at its padding is of no use to anyone.
            for row, length in enumerate(lengths):
                pair = (outputs[name][row, ..., :length, :] for outputs in (found, expected))
                np.testing.assert_allclose(*pair, atol=2e-5, rtol=1e-4, err_msg=f"{name} of {lengths}, {sizes}")


@pytest.mark.parametrize("tokens", [1, 3, 9])
def test_a_layer_with_no_keys_of_its_own_reads_the_past(tokens):
    layer = Layer(packed=False)
    inputs = layer.inputs([9], tokens, 9, 9)
    inputs |= {name: inputs[name][:, :0] for name in "kv"}
    found = layer.ours.run(inputs)
    for name, expected in rabbet.Model("model.onnx", backend="onnxruntime", no_rewrite=True).run(inputs).items():
        np.testing.assert_allclose(found[name], expected, atol=2e-5, rtol=1e-4)


def test_queries_and_keys_go_through_their_norms():
    """The vendor has these norms only on GPUs, so the reference is a layer without them, fed what they would give."""
    layer, reference = Layer(packed=False, pairs=0, norms=True, qk_norm_epsilon=0.5), Layer(packed=False, pairs=0)
    for lengths, *sizes in RUNS[:3]:
        inputs = layer.inputs(lengths, *sizes)
        found = layer.ours.run(inputs)
        for name in "qk":
            heads = inputs[name].reshape(-1, layer.size)
            heads = heads / np.sqrt((heads**2).mean(1, keepdims=True) + 0.5) * layer.constants[f"{name}_norm"]
            inputs[name] = heads.reshape(inputs[name].shape)
        for name, expected in reference.ours.run(inputs).items():
            np.testing.assert_allclose(found[name], expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(("window", "capacity"), [(9, 9), (9, 14), (140, 150)])
def test_a_sliding_cache_keeps_the_vendors_layout(window, capacity):
    layer = Layer(local_window_size=window, sliding_window_cache=1)
    vendor = rabbet.Model("model.onnx", backend="onnxruntime", no_rewrite=True)
    assert list(layer.ours.info.rewrites) == ["attention"]
    for length, tokens in (1, 1), (5, 5), (200, 200), (9, 1), (10, 1), (15, 1), (16, 1), (151, 1), (300, 3), (390, 30):
        inputs = layer.inputs([length], tokens, capacity, length)
        found, expected = layer.ours.run(inputs), vendor.run(inputs)
        step = capacity - window + 1
        held = length - step * -(-max(length - capacity, 0) // step)
        for name in expected:
            pair = (outputs[name] if name == "y" else outputs[name][:, :, :held] for outputs in (found, expected))
            np.testing.assert_allclose(*pair, atol=2e-5, rtol=1e-4, err_msg=f"{name} at {length}, {tokens}")


@pytest.mark.parametrize("settings", [{"sinks": True}, {"smooth_softmax": 1}], ids=str)
def test_what_the_kernel_lacks_stays_with_the_vendor(settings):
    assert not Layer(**settings).ours.info.rewrites


@pytest.mark.parametrize(
    "run",
    [([9], 1, 4, 9), ([0], 1, 4, 5), ([-7], 3, 0, 3), ([2], 3, 4, 7), ([5], 3, 2, 1), ([401], 1, 400, 401)],
    ids=str,
)
def test_lengths_that_do_not_fit_are_an_error(run):
    layer = Layer()
    with pytest.raises(errors.RunFailedError, match=r"length|longer"):
        layer.ours.run(layer.inputs(*run))
