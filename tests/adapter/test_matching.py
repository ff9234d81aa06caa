"""The graphs that the samples leave out: how modules are found, and what is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from adapter.peft_folder import normal, product, save
from cli import models
from cli.driver import NO_RUNTIMES, ROOT, USAGE, shared_folder
from cli.models import port, write
from onnx import helper, numpy_helper

X, W, V, BIAS = normal(3, 4), normal(4, 4), normal(4, 4), normal(4)
both_ways = pytest.mark.parametrize("way", [(), ("--merge-lora",)], ids=["branch", "merge"])


def node(operator: str, inputs: str, output: str, name=None, **attributes):
    return helper.make_node(operator, inputs.split(), [output], name, **attributes)


def line(nodes, weights: dict, dtype="f4", more_inputs=(), **options) -> tuple:
    """A model from x to y, and its input."""
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    ports = [port("x", dtype, ["n", 4]), *more_inputs], [port("y", dtype, ["n", 4])]
    return models.save(nodes, *ports, tensors, **options), "--input", write("x.npy", X)


def chain(first: str | None, second: str | None, **options) -> tuple:
    """y = x W V, through nodes with these names."""
    return line([node("MatMul", "x w", "h", first), node("MatMul", "h v", "y", second)], {"w": W, "v": V}, **options)


def expect(rabbet, expected, *arguments, atol=1e-5):
    np.testing.assert_allclose(rabbet.outputs(*arguments)["y"], expected, atol=atol)


@both_ways
def test_paths_match_in_whole_parts(rabbet, way):
    tensors, delta = product("layer.1.q", 4, 4)
    model = chain("/wrap/layer.11/q/MatMul", "/wrap/layer.1/q/MatMul")
    expect(rabbet, X @ W @ (V + delta), *model, "--lora", save(tensors), *way)


def test_a_list_that_the_exporter_names_twice_is_found(rabbet):
    tensors, delta = product("layer1.0.fc", 4, 4)
    expect(rabbet, X @ (W + delta) @ V, *chain("/layer1/layer1.0/fc/MatMul", "/out/MatMul"), "--lora", save(tensors))


@both_ways
def test_the_scale_multiplies_the_adapters_own_and_stands_in_for_a_config(rabbet, way):
    tensors, delta = product("a", 4, 4)
    model = (*chain("/a/MatMul", "/b/MatMul"), *way, "--lora")
    for scale in 0, 0.5, -1:
        expect(rabbet, X @ (W + scale * delta) @ V, *model, save(tensors), f"--lora-scale={scale}")
    assert len(list(rabbet.cache.glob("entries/*"))) == (3 if way else 1)
    bare = save(tensors, "bare", rank=None) / "adapter_model.safetensors"
    assert "adapter_config.json" in rabbet.error("run", *model, bare)
    expect(rabbet, X @ (W + delta) @ V, *model, bare, "--lora-scale", 2)


def test_the_key_covers_the_slots_and_only_a_merge_covers_the_values(rabbet):
    model = chain("/a/MatMul", "/b/MatMul")

    def outcome(*flags) -> str:
        return rabbet.json("run", *model, *flags)["cache"]

    assert outcome("--lora", save(product("a", 4, 4)[0])) == "miss"
    assert outcome("--lora", save(product("a", 4, 4, rank=3)[0], rank=3)) == "hit"
    assert outcome("--lora-slots", "a") == "hit"
    assert outcome("--lora", save(product("b", 4, 4)[0])) == "miss"
    assert [outcome("--lora", "adapter", "--merge-lora") for _ in range(2)] == ["miss", "hit"]
    assert outcome("--lora", save(product("b", 4, 4)[0]), "--merge-lora") == "miss"


def test_slots_without_an_adapter_give_the_plain_model(rabbet, backend):
    model = (*chain("/a/MatMul", "/b/MatMul"), "--backend", backend, "--lora-slots")
    assert rabbet.json("run", *model, "all-linear")["rewrites"] == ["lora_slots"]
    expect(rabbet, X @ W @ V, *model, "all-linear")
    assert "no layer matches the slots 'c'" in rabbet.error("run", *model, "c")
    assert "'(a'" in rabbet.error("run", *model, "(a")


@both_ways
def test_a_module_that_is_called_twice_changes_both_times_and_an_equal_one_does_not(rabbet, way):
    tensors, delta = product("fc", 4, 4)
    nodes = [node("MatMul", "x w", "g", "/fc/MatMul"), node("Identity", "w", "again")]
    nodes += [node("MatMul", "g again", "h", "/fc_1/MatMul"), node("MatMul", "h w", "y", "/tied/MatMul")]
    expect(rabbet, X @ (W + delta) @ (W + delta) @ W, *line(nodes, {"w": W}), "--lora", save(tensors), *way)


@both_ways
def test_both_branches_of_a_merged_decoder_change(rabbet, backend, way):
    def branch(name: str):
        nodes = [node("MatMul", "x w", name, "/fc/MatMul")]
        return helper.make_graph(nodes, name, [], [port(name, "f4", ["n", 4])])

    tensors, delta = product("fc", 4, 4)
    choice = node("If", "flag", "y", then_branch=branch("yes"), else_branch=branch("no"))
    model = (*line([choice], {"w": W}, more_inputs=[port("flag", "?", [])]), "--backend", backend, *way)
    for flag in "true", "false":
        expect(rabbet, X @ (W + delta), *model, "--input", flag, "--lora", save(tensors))


@both_ways
def test_half_precision_and_external_weights(rabbet, way):
    tensors, delta = product("fc", 4, 4)
    nodes = [node("Transpose", "w", "turned"), node("MatMul", "x turned", "y", "/fc/MatMul")]
    external = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    model = line(nodes, {"w": W.T.astype("f2")}, "f2", **external)
    expect(rabbet, X @ (W + delta), *model, "--lora", save(tensors), *way, atol=5e-3)


def test_a_weight_behind_dequantize_takes_a_branch_but_no_merge(rabbet):
    tensors, delta = product("fc", 4, 4)
    steps = np.int8(W * 16)
    nodes = [node("DequantizeLinear", "q scale", "w"), node("MatMul", "x w", "y", "/fc/MatMul")]
    model = (*line(nodes, {"q": steps, "scale": np.float32(1 / 16)}), "--lora", save(tensors), "--no-optimize")
    expect(rabbet, X @ (steps / 16 + delta), *model)
    assert "quantised" in rabbet.error("run", *model, "--merge-lora")


def test_a_map_names_what_the_graph_does_not(rabbet):
    tensors, delta = product("encoder.second", 4, 4)
    model = (*chain("MatMul_0", None), "--lora", save(tensors))
    assert "a map can name it" in rabbet.error("run", *model)
    for name in "v", "y":
        text = "\ufeff" + json.dumps({"encoder.second": name}, indent=1).replace("\n", "\r\n")
        expect(rabbet, X @ W @ (V + delta), *model, "--lora-map", write("map.json", text))
    assert "no layer has" in rabbet.error("run", *model, "--lora-map", write("map.json", '{"encoder.second": "z"}'))
    assert "must be an object" in rabbet.error("run", *model, "--lora-map", write("map.json", '["v"]'))


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [
        ("/encoder/fc/MatMul", "/decoder/fc/MatMul", "ambiguous"),
        ("/fc/MatMul", "/fc/MatMul_1", "several of the model's layers"),
        ("/a/MatMul", "/b/MatMul", "none of its modules"),
    ],
)
def test_no_match_and_an_ambiguous_one_are_refused(rabbet, first, second, phrase):
    message = rabbet.error("run", *chain(first, second), "--lora", save(product("fc", 4, 4)[0]))
    assert phrase in message and "fc" in message


def test_a_dropped_module_is_a_warning_and_a_fused_one_is_refused(rabbet):
    tensors, _ = product("a", 4, 4)
    adapter = save(tensors | product("pooler.dense", 4, 4)[0])
    result = rabbet("run", *chain("/a/MatMul", "/b/MatMul"), "--lora", adapter)
    assert result.err.count("warning") == 1 and "pooler.dense" in result.err
    nodes = [node("MatMul", "x w", "h", "/a/MatMul"), node("Einsum", "h v", "y", "/pooler/dense/E", equation="ij,jk")]
    assert "'pooler.dense'" in rabbet.error("run", *line(nodes, {"w": W, "v": V}), "--lora", adapter)


@both_ways
@pytest.mark.parametrize("has_bias", [True, False])
def test_a_replaced_head_brings_its_bias(rabbet, way, has_bias):
    nodes = [node("MatMul", "x w", "h" if has_bias else "y", "/classifier/MatMul")]
    model = line(nodes + [node("Add", "bias h", "y")] * has_bias, {"w": W, "bias": BIAS} if has_bias else {"w": W})
    head = {"classifier.weight": V.T, "classifier.bias": -BIAS}
    expect(rabbet, X @ V - BIAS, *model, "--lora", save(head, modules_to_save=["classifier"]), *way)
    wider = save({"classifier.weight": normal(5, 4), "classifier.bias": normal(5)}, modules_to_save=["classifier"])
    assert "[5, 4]" in rabbet.error("run", *model, "--lora", wider, *way)


@both_ways
def test_an_embedding_is_replaced_and_one_from_another_base_is_refused(rabbet, way):
    table = numpy_helper.from_array(W, "embed.weight")
    ports = [port("ids", "i8", [2])], [port("y", "f4", [2, 4])]
    model = (
        models.save([node("Gather", "embed.weight ids", "y")], *ports, [table]),
        "--input",
        "[3,1]",
        *way,
        "--lora",
    )
    expect(rabbet, V[[3, 1]], *model, save({"embed.weight": V}, modules_to_save=["embed"]))
    factors = {"embed.lora_embedding_A": normal(2, 4), "embed.lora_embedding_B": normal(4, 2)}
    rabbet("run", *model, save(factors | {"embed.base_layer.weight": W.astype("f2").astype("f4")}))
    assert "other weights" in rabbet.error("run", *model, save(factors | {"embed.base_layer.weight": W[::-1]}))


@both_ways
def test_the_builders_fused_projections_take_their_parts(rabbet, way):
    folder = Path(shutil.copytree(ROOT / "tests/decoders/genai-llama", "llama"))
    edited = onnx.load(folder / "model.onnx")
    tensors = {}
    for layer, name, start, width in (0, "q", 0, 32), (0, "v", 48, 16), (1, "k", 32, 16):
        more, delta = product(f"model.layers.{layer}.self_attn.{name}_proj", 32, width)
        tensors |= more
        [weight] = [w for w in edited.graph.initializer if f"layers.{layer}.attn.qkv_proj" in w.name]
        values = numpy_helper.to_array(weight).copy()
        values[:, start : start + width] += delta
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(edited, "edited.onnx")
    shutil.copy(folder / "genai_config.json", ".")
    Path("edited.onnx").rename("model.onnx")
    ids = ("--input", f"input_ids={folder / 'input_ids.npy'}")
    expected = rabbet.outputs("model.onnx", *ids)["logits"]
    assert np.abs(expected - np.load(folder / "logits.npy")).max() > 1
    adapted = (folder / "model.onnx", *ids, "--lora", save(tensors), *way)
    np.testing.assert_allclose(rabbet.outputs(*adapted)["logits"], expected, atol=1e-3)
    np.testing.assert_allclose(rabbet.outputs(*adapted, "--last-token")["logits"], expected[:, -1:], atol=1e-3)


@both_ways
def test_a_module_that_is_called_as_gemm_and_as_matmul_changes_both_times(rabbet, way):
    tensors, delta = product("fc", 4, 4)
    nodes = [node("Gemm", "x fc.weight", "h", "/fc/Gemm", transB=1), node("MatMul", "h copy", "y", "/fc_1/MatMul")]
    for copy, second in (W, W + delta), (W.T, W.T):
        model = line(nodes, {"fc.weight": W.T, "copy": copy})
        expect(rabbet, X @ (W + delta) @ second, *model, "--lora", save(tensors), *way)


def test_a_float_call_and_a_quantised_one_are_joined_by_their_bias(rabbet):
    tensors, delta = product("fc", 4, 4)
    steps = np.int8(W * 16)
    nodes = [node("Gemm", "x w bias", "g", "/fc/Gemm", transB=1), node("DequantizeLinear", "q scale", "copy")]
    nodes += [node("MatMul", "g copy", "h", "/fc_1/MatMul")]
    weights = {"w": W.T, "bias": BIAS, "q": steps, "scale": np.float32(1 / 16)}
    flags = ("--lora", save(tensors), "--no-optimize")
    model = (*line([*nodes, node("Add", "h bias", "y")], weights), *flags)
    expect(rabbet, (X @ (W + delta) + BIAS) @ (steps / 16 + delta) + BIAS, *model)
    assert "quantised" in rabbet.error("run", *model, "--merge-lora")
    assert "another call" in rabbet.error("run", *line([*nodes, node("Relu", "h", "y")], weights), *flags)


@pytest.mark.parametrize(
    "table", [{"lora_embedding_A": normal(2, 9), "lora_embedding_B": normal(4, 2)}, {"weight": normal(9, 4)}]
)
def test_an_embedding_that_may_have_been_folded_is_refused(rabbet, table):
    def adapter(parent: str):
        tensors = {f"{parent}.rel_embeddings.{leaf}": values for leaf, values in table.items()}
        return save(product("encoder.a", 4, 4)[0] | tensors)

    model = (*chain("/encoder/a/MatMul", "/encoder/b/MatMul"), "--lora")
    assert "folded it into a constant" in rabbet.error("run", *model, adapter("encoder"))
    assert "left out: decoder.rel_embeddings" in rabbet("run", *model, adapter("decoder")).err


@both_ways
def test_multihead_attention_takes_both_products_at_its_own_alpha(rabbet, way):
    inner, first = product("attn", 4, 4)
    outer, second = product("attn.base_layer.out_proj", 4, 4)
    nodes = [node("MatMul", "x w", "h", "/attn/MatMul")]
    nodes += [node("Gemm", "h attn.out_proj.weight", "y", "/attn/Gemm", transB=1)]
    model = line(nodes, {"w": W, "attn.out_proj.weight": V.T})
    adapter = save(inner | outer, alpha_pattern={"attn": 2})
    expect(rabbet, X @ (W + first / 2) @ (V + second / 2), *model, "--lora", adapter, *way)


def test_an_integer_layer_that_reads_a_quantised_embedding_takes_a_branch(rabbet):
    tensors, delta = product("fc", 4, 4)
    table, steps = np.uint8(np.abs(W) * 16), np.int8(V * 16)
    nodes = [node("Gather", "table ids", "rows", "/embed/Gather"), node("DequantizeLinear", "rows scale", "floats")]
    nodes += [node("MatMulInteger", "rows steps", "sums", "/fc/MatMul_quant"), node("Cast", "sums", "h", to=1)]
    nodes += [node("Mul", "h scales", "y")]
    weights = {"table": table, "steps": steps, "scale": np.float32(1 / 16), "scales": np.float32(1 / 256)}
    stored = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    model = models.save(nodes, [port("ids", "i8", [2])], [port("y", "f4", [2, 4])], stored)
    expect(rabbet, table[[3, 1]] / 16 @ (steps / 16 + delta), model, "--input", "[3,1]", "--lora", save(tensors))


def test_all_linear_slots_have_room_for_a_head_of_several_layers(rabbet):
    model = (*chain("/classifier/dense/MatMul", "/classifier/out_proj/MatMul"), "--lora-slots", "all-linear")
    head = save({"classifier.dense.weight": V.T, "classifier.out_proj.weight": W.T}, modules_to_save=["classifier"])
    assert rabbet.json("run", *model)["cache"] == "miss"
    assert rabbet.json("run", *model, "--lora", head)["cache"] == "hit"
    expect(rabbet, X @ V @ W, *model, "--lora", head)


def test_a_merge_can_have_slots_beside_it(rabbet):
    tensors, delta = product("a", 4, 4)
    flags = ("--lora", save(tensors), "--merge-lora", "--lora-slots", "all-linear")
    expect(rabbet, X @ (W + delta) @ V, *chain("/a/MatMul", "/b/MatMul"), *flags)


def test_a_setting_that_is_not_implemented_is_named(rabbet):
    model = (*chain("/a/MatMul", "/b/MatMul"), "--lora")
    assert "lora_bias" in rabbet.error("run", *model, save(product("a", 4, 4)[0], lora_bias=True))
    assert "needs --lora" in rabbet.error("run", *model[:-1], "--merge-lora", code=USAGE)


def test_inspect_shows_an_adapter_and_how_each_tensor_matches(rabbet):
    adapter = save(product("a", 4, 4)[0] | product("b", 5, 4)[0] | product("pooler", 2, 2)[0])
    report = rabbet.json("inspect", adapter, env=NO_RUNTIMES)
    assert (report["format"], report["rank"], report["tensors"][0]["shape"]) == ("peft", 2, [2, 4])
    report = rabbet.json("inspect", chain("/a/MatMul", "/b/MatMul")[0], "--lora", adapter, env=NO_RUNTIMES)
    assert [tensor["match"] for tensor in report["tensors"][::2]] == ["matched", "refused", "dropped"]
    assert report["tensors"][0]["detail"] == "/a/MatMul" and "4 inputs" in report["tensors"][2]["detail"]
    assert rabbet.json("inspect", shared_folder("lora") / "test_lora_rank16.safetensors")["rank"] == 16
