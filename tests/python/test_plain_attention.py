"""Attention as exporters spell it, on rabbet's kernel and against the vendor."""

import numpy as np
import onnx
import pytest
from cli.driver import FULL
from graph_builder import (
    Builder,
    assert_close,
    assert_like_the_vendor,
    layers_of,
    normal,
    open_fused,
    open_vendor,
    taken,
)
from helpers import benchmark_model, needs_fast_products, operators_of

import rabbet
from adapter import peft_folder

pytestmark = needs_fast_products
HEADS, SIZE = 4, 16
WIDTH = HEADS * SIZE
LOWEST = float(np.finfo("f4").min)
MICROSOFT = {"domain": "com.microsoft"}
SHAPES = (1, 1), (2, 7), (3, 150)


def split(b, x, module, order=(0, 2, 1, 3)):
    shape = b.Concat(b.sizes(x, 0, 1), [HEADS, SIZE], axis=0)
    return b.Transpose(b.Reshape(b.linear(x, module, WIDTH, WIDTH), shape), perm=order)


def merge(b, heads, x):
    rows = b.Reshape(b.Transpose(heads, perm=[0, 2, 1, 3]), b.Concat(b.sizes(x, 0, 1), [WIDTH], axis=0))
    return b.Add(b.linear(rows, "out", WIDTH, WIDTH), x, to_name="y")


def additive(b, shown, fill=LOWEST):
    return b.Where(shown, 0.0, fill)


def bert(b, q, k, shown):
    return b.Softmax(b.Add(b.Div(b.MatMul(q, k), 4.0), additive(b, shown)))


def distilbert(b, q, k, shown):
    scores = b.MatMul(b.Div(q, 4.0), k)
    return b.Softmax(b.Where(b.Expand(b.Not(shown), b.Shape(scores)), LOWEST, scores))


def sdpa(b, q, k, shown):
    weights = b.Softmax(b.Add(b.MatMul(b.Mul(q, 0.5), b.Mul(k, 0.5)), additive(b, shown, -np.inf)))
    return b.Where(b.IsNaN(weights), 0.0, weights)


def infinite_mask(b, q, k, shown):
    return b.Softmax(b.Add(additive(b, shown, -np.inf), b.MatMul(q, k)))


def mpnet(b, q, k, shown):
    bias = b.Slice(normal(1, HEADS, 150, 150), [0, 0], b.sizes("x", 1, 1), [2, 3])
    return b.Softmax(b.Add(b.Add(b.Mul(b.MatMul(q, k), 0.25), bias), additive(b, shown, -10000.0)))


def gpt2(b, q, k, shown):
    causal = b.Slice(np.tri(150, dtype=bool)[None, None], [0, 0], b.sizes("x", 1, 1), [2, 3])
    return b.Softmax(b.Add(b.Where(causal, b.Div(b.MatMul(q, k), 4.0), LOWEST), additive(b, shown)))


def save_encoder(weigh, *outputs, **shaped):
    b = Builder()
    x = b.input("x", ["batch", "tokens", WIDTH])
    shown = b.Unsqueeze(b.input("mask", ["batch", "tokens"], "?"), [1, 2])
    q, k, v = split(b, x, "query"), split(b, x, "key", (0, 2, 3, 1)), split(b, x, "value")
    merge(b, b.MatMul(weigh(b, q, k, shown), v), x)
    b.save("y", *outputs, **shaped)


def padded(batch, tokens):
    """The first row is whole, the second is mostly padding, and a third is nothing else."""
    lengths = np.array([tokens, 1 + tokens // 5, 0][:batch])
    return {"x": normal(batch, tokens, WIDTH), "mask": np.arange(tokens) < lengths[:, None]}


@pytest.mark.parametrize("weigh", [bert, distilbert, sdpa, infinite_mask, mpnet, gpt2])
def test_each_spelling_becomes_one_operator_after_one_product(weigh):
    save_encoder(weigh)
    assert taken() == ["FusedAttention", "PackedMatMul", "PackedMatMul"]
    assert not {"Softmax", "MatMul", "Transpose"} & set(operators_of("model.onnx"))
    # Beside -10,000 a score keeps only three decimals, so the rounding of a wholly masked row is the mask's.
    assert_like_the_vendor(*(padded(*shape) for shape in SHAPES), bound=1e-4 if weigh is mpnet else 1e-5)
    assert_like_the_vendor(padded(2, 150))


def test_keys_behind_a_mask_still_count_when_their_scores_outweigh_it():
    save_encoder(mpnet)
    feed = padded(2, 150)
    feed["x"][1, 100:] *= 4000
    assert_like_the_vendor(feed, bound=1e-4)
    feed["x"][1, 149, 0] = np.nan
    assert_like_the_vendor(feed, bound=1e-4)


@pytest.mark.parametrize(
    ("weigh", "reason"),
    [
        (lambda b, q, k, shown: b.Softmax(b.MatMul(q, k), axis=2), "not over the keys"),
        (lambda b, q, k, shown: b.Softmax(b.Mul(b.Add(b.MatMul(q, k), additive(b, shown, -5.0)), 0.5)), "scaled after"),
        (lambda b, q, k, shown: b.Neg(b.Softmax(b.MatMul(q, k))), "do not go only into a product"),
    ],
)
def test_inspect_says_why_a_layer_is_left_to_the_vendor(weigh, reason):
    save_encoder(weigh)
    (left,) = (layer for layer in layers_of() if not layer["taken"])
    assert left["op"] == "Softmax" and reason in left["reason"]
    assert_like_the_vendor(padded(2, 7))


def test_weights_that_are_an_output_are_made_only_when_asked_for():
    save_encoder(
        lambda b, *inputs: b.Identity(bert(b, *inputs), to_name="weights"), weights=["batch", HEADS, "tokens", "tokens"]
    )
    assert "FusedAttention" in taken()
    assert_like_the_vendor(*(padded(*shape) for shape in SHAPES))
    feed = padded(1, 3000)
    session = open_fused(threads=1).session()

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096

    before = resident()
    y = session.run(feed, ["y"])["y"]
    assert resident() - before < HEADS * 3000 * 3000 * 4 / 4
    whole = session.run(feed)
    assert_close(y, whole["y"])
    np.testing.assert_allclose(whole["weights"].sum(-1), 1, rtol=1e-5)


def test_an_adapter_reaches_every_fused_layer():
    save_encoder(bert)
    source, tensors = onnx.load("model.onnx"), {}
    for node in (node for node in source.graph.node if node.name):
        factors, change = peft_folder.product(node.name.split("/")[1], WIDTH, WIDTH)
        tensors |= {name: values / 8 for name, values in factors.items()}
        (weights,) = (tensor for tensor in source.graph.initializer if tensor.name == node.input[1])
        merged = onnx.numpy_helper.to_array(weights) + change.astype("f4") / 64
        weights.CopyFrom(onnx.numpy_helper.from_array(merged, weights.name))
    onnx.save(source, "merged.onnx")
    feed, folder = padded(2, 40), peft_folder.save(tensors)
    for merge_lora in True, False:
        model = open_fused(lora=folder, merge_lora=merge_lora)
        assert {"plain_attention", "packed_products"} <= set(model.info.rewrites)
        assert_close(model.run(feed)["y"], open_vendor("merged.onnx").run(None, feed)[0])
    session = model.session()
    session.set_adapter(None)
    assert_close(session.run(feed)["y"], open_vendor().run(None, feed)[0])


def standard_node(b, x, mask, **attributes):
    operands = (b.linear(x, name, WIDTH, WIDTH // share) for name, share in (("q", 1), ("k", 2), ("v", 2)))
    rows = b.Expand(b.Unsqueeze(mask, [1, 2]), b.Concat([1, 1], b.sizes(x, 1, 1), axis=0))
    return b.Attention(*operands, rows, q_num_heads=HEADS, kv_num_heads=HEADS // 2, **attributes)


def multi_head_node(b, x, *more, **attributes):
    operands = (b.linear(x, name, WIDTH, WIDTH) for name in "qkv")
    return b.MultiHeadAttention(*operands, normal(3 * WIDTH), *more, num_heads=HEADS, **attributes, **MICROSOFT)


def projecting_node(b, x, mask):
    return b.Attention(x, normal(WIDTH, 3 * WIDTH) / 8, normal(3 * WIDTH), mask, num_heads=HEADS, **MICROSOFT)


NODES = {
    "standard": standard_node,
    "standard causal": lambda *inputs: standard_node(*inputs, is_causal=1, scale=0.1),
    "multi-head": lambda b, x, mask: multi_head_node(b, x, b.Cast(mask, to=6)),
    "multi-head causal": lambda b, x, mask: multi_head_node(b, x, unidirectional=1),
    "projecting": lambda b, x, mask: projecting_node(b, x, b.Cast(mask, to=6)),
    "projecting with lengths": lambda b, x, mask: projecting_node(
        b, x, b.ReduceSum(b.Cast(mask, to=6), [1], keepdims=0)
    ),
}


@pytest.mark.parametrize("name", NODES)
def test_attention_nodes(name):
    b = Builder()
    x, mask = b.input("x", ["batch", "tokens", WIDTH]), b.input("mask", ["batch", "tokens"], "?")
    b.Identity(NODES[name](b, x, mask), to_name="y")
    b.save("y", opset=23)
    assert "FusedAttention" in taken()
    assert_like_the_vendor(padded(1, 1), padded(2, 7), padded(2, 150))
    assert_like_the_vendor(padded(3, 20), bound=1e-5 if "standard" in name else 1e-3)


def bare_heads(query="queries", key="keys", heads=HEADS):
    b = Builder()
    return b, *(b.input(name, ["batch", heads, query if name == "q" else key, SIZE]) for name in "qkv")


def heads_of(queries, keys, heads=HEADS):
    return {name: normal(1, heads, queries if name == "q" else keys, SIZE) for name in "qkv"}


def scores_of(b, q, k):
    return b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))


def test_lengths_that_share_a_name_may_differ():
    b, q, k, v = bare_heads("length", "length")
    scores = scores_of(b, q, k)
    b.MatMul(b.Softmax(b.Add(scores, b.Slice(normal(9, 9), [0, 0], b.sizes(scores, 2, 3)))), v, to_name="y")
    b.save("y")
    assert taken() == ["FusedAttention"]
    assert_like_the_vendor(heads_of(1, 7), heads_of(3, 7))


@pytest.mark.parametrize(("heads", "bias"), [(HEADS, (20, 7)), (1, (4, 1, 1))])
def test_a_bias_may_stretch_the_scores(heads, bias):
    b, q, k, v = bare_heads(heads=heads)
    b.MatMul(b.Softmax(b.Add(scores_of(b, q, k), normal(*bias))), v, to_name="y")
    b.save("y")
    assert_like_the_vendor(heads_of(1, 7, heads))


def test_an_output_that_is_listed_twice_does_not_shift_the_selection():
    b, q, k, v = bare_heads()
    b.Neg(b.MatMul(b.Softmax(scores_of(b, q, k), to_name="weights"), v, to_name="y"), to_name="z")
    b.save("y", "weights", "z")
    model = onnx.load("model.onnx")
    model.graph.output.insert(0, model.graph.output[0])
    onnx.save(model, "model.onnx")
    np.testing.assert_allclose(open_fused().run(heads_of(3, 7), ["weights"])["weights"].sum(-1), 1, rtol=1e-5)


def test_the_standard_node_zeroes_masked_rows_and_keeps_nan():
    b, q, k, v = bare_heads()
    b.Attention(q, k, v, np.where(np.tri(7, k=-1), 0, LOWEST), to_name="y")
    b.save("y", opset=23)
    assert taken() == ["FusedAttention"]
    feed = heads_of(7, 7)
    feed["k"][0, 0, 0, 0] = np.nan
    assert_like_the_vendor(heads_of(7, 7))
    assert np.isnan(open_fused().run(feed)["y"][0, 0, 1:]).all()


def test_a_causal_node_with_more_keys_than_queries_stays_with_the_vendor():
    b, q, k, v = bare_heads()
    b.Attention(q, k, v, is_causal=1, to_name="y")
    b.save("y", opset=23)
    assert "one new key for each query" in layers_of()[0]["reason"]


def decoder_layer(b, x, has_past):
    q, k, v = (split(b, x, name) for name in ("query", "key", "value"))
    if has_past:
        k, v = (b.Concat(f"past_key_values.0.{name}", new, axis=2) for name, new in (("key", k), ("value", v)))
    shown = b.Cast(b.Unsqueeze("attention_mask", [1, 2]), to=9)
    keys = b.Range(0, b.Gather(b.Shape(k), 2), 1)
    queries = b.Unsqueeze(b.Slice(keys, b.Neg(b.sizes(x, 1)), [2**31]), [1])
    weights = bert(b, q, b.Transpose(k, perm=[0, 1, 3, 2]), b.And(shown, b.LessOrEqual(keys, queries)))
    rows = b.Reshape(b.Transpose(b.MatMul(weights, v), perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    return b.MatMul(rows, "head"), k, v


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_growing_cache_is_kept_in_place(is_merged):
    b = Builder()
    head = normal(WIDTH, 50).astype("f2").astype("f4")
    b.tensors.append(onnx.numpy_helper.from_array(head, "head"))
    x = b.Gather(normal(50, WIDTH), b.input("input_ids", ["batch", "tokens"], "i8"))
    b.input("attention_mask", ["batch", "total"], "i8")
    for name in "key", "value":
        b.input(f"past_key_values.0.{name}", ["batch", HEADS, "past", SIZE])
    outputs = {"logits": ["batch", "tokens", 50]} | {
        f"present.0.{n}": ["batch", HEADS, "total", SIZE] for n in ("key", "value")
    }
    if is_merged:
        branches = {}
        for name, has_past in ("then_branch", True), ("else_branch", False):
            inner = Builder(tensors=b.tensors)
            branches[name] = inner.graph(dict.fromkeys(decoder_layer(inner, x, has_past)))
        b.If(b.input("use_cache_branch", [1], "?"), to_name=" ".join(outputs), **branches)
    else:
        for value, name in zip(decoder_layer(b, x, True), outputs, strict=True):
            for node in b.nodes:
                node.input[:], node.output[:] = (
                    [name if n == value else n for n in ns] for ns in (node.input, node.output)
                )
    b.save(**outputs)
    assert taken().count("AppendToCache") == 2
    ids = np.arange(2 * 300).reshape(2, 300) % 47
    plain = open_fused(no_rewrite=True).session(state=True)
    session = open_fused().session(state=True)
    steps = [(0, 5), *((i, i + 1) for i in range(5, 280)), (280, 300)]

    def follow(steps):
        for first, end in steps:
            feed = {"input_ids": ids[:, first:end]}
            assert_close(session.run(feed)["logits"], plain.run(feed)["logits"])

    follow(steps)
    saved = session.save_state()
    for each in session, plain:
        each.rewind(60)
    follow(steps[56:70])
    for each in session, plain:
        each.restore_state(saved)
    follow([(3, 4), (9, 10)])
    assert_close(
        *(each.run({"input_ids": ids[:, :1]}, ["present.0.key"])["present.0.key"] for each in (session, plain))
    )


@pytest.mark.skipif(not FULL, reason="it downloads models, which only ./dev test --full does")
@pytest.mark.parametrize(("index", "layers"), [(0, 6), (2, 12), (3, 4), (5, 16)])
def test_real_exports(index, layers):
    path = benchmark_model(f"MODELS[{index}].path()")
    assert taken(path).count("FusedAttention") == layers
    feed = {}
    for name, described in open_fused(path).inputs.items():
        fixed = {"input_features": (1, 80, 3000), "encoder_hidden_states": (1, 1500, 384)}
        shape = fixed.get(name) or [
            size if isinstance(size, int) else 9 if axis else 1 for axis, size in enumerate(described.shape)
        ]
        feed[name] = normal(*shape) if described.dtype == "float32" else np.ones(shape, described.dtype)
    assert_like_the_vendor(feed, model=path)
    assert rabbet.Model(path).info.rewrites == open_fused(path).info.rewrites
