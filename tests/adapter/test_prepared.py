"""Models that came with LoRA inputs."""

import numpy as np
import pytest
from adapter.peft_folder import product, save
from cli.driver import shared_folder
from cli.models import X_INPUT, X, prepared_square, write
from tflite_writer import Graph, serialise


@pytest.mark.parametrize("name", ["rank4", "rank2_fc2"])
def test_an_onnx_adapter_binds_by_name(rabbet, backend, name):
    folder = shared_folder("lora/onnx-adapter")
    line = (folder / "base.onnx", "--input", folder / "input.x.npy", "--backend", backend)
    adapter = ("--lora", folder / f"{name}.onnx_adapter")
    np.testing.assert_allclose(
        rabbet.outputs(*line, *adapter)["y"], np.load(folder / f"expected.{name}.npy"), atol=1e-5
    )
    assert ("lacks 2 of the model's LoRA inputs" in rabbet("run", *line, *adapter).err) == (name == "rank2_fc2")
    off = rabbet.outputs(*line, *adapter, "--lora-scale", 0)["y"]
    np.testing.assert_allclose(off, np.load(folder / "expected.base.npy"), atol=1e-5)


def test_a_peft_folder_is_transposed_and_scaled_for_a_prepared_onnx_model(rabbet):
    folder = shared_folder("lora/onnx-adapter")
    names = [f"fc{layer}.lora_{side}.weight" for layer in (1, 2) for side in "AB"]
    adapter = save({name: np.load(folder / f"rank4.{name}.npy").T / 2**0.5 for name in names}, rank=4)
    line = (folder / "base.onnx", "--input", folder / "input.x.npy", "--lora")
    np.testing.assert_allclose(rabbet.outputs(*line, adapter)["y"], np.load(folder / "expected.rank4.npy"), atol=1e-5)
    assert "fc3" in rabbet.error("run", *line, save(product("fc1", 8, 16)[0] | product("fc3", 8, 16)[0]))
    assert "8 inputs" in rabbet.error("run", *line, save(product("fc1", 9, 16)[0]))
    report = rabbet.json("inspect", folder / "base.onnx", "--lora", folder / "rank4.onnx_adapter")
    assert {tensor["match"] for tensor in report["tensors"]} == {"matched"}


def test_a_square_layer_in_pefts_layout_has_the_smaller_size_as_its_rank(rabbet):
    tensors, adds = product("layer", 3, 3)
    result = rabbet.outputs(prepared_square(3, 2), *X_INPUT, "--lora", save(tensors))["y"]
    np.testing.assert_allclose(result, X @ adds, atol=1e-5)


def prefill(entry="prefill_4_lora_r4") -> tuple:
    """On LiteRT alone, since OpenVINO lacks one of this model's operators."""
    folder = shared_folder("lora/litert-torch")
    inputs = [f"--input={name}={folder}/prefill_4.input.{name}.npy" for name in ("tokens", "input_pos")]
    return folder / "base.tflite", "--backend", "litert", "--entry", entry, *inputs


@pytest.mark.parametrize(
    ("adapter", "expected"),
    [
        ((), "base"),
        (("adapter_r4.tflite",), "adapter"),
        (("adapter_r4.source.safetensors", "--lora-scale=2"), "adapter"),
    ],
)
def test_a_litert_signature_takes_its_own_adapter_or_pefts(rabbet, adapter, expected):
    folder = shared_folder("lora/litert-torch")
    flags = ("--lora", folder / adapter[0], *adapter[1:]) if adapter else ()
    logits = rabbet.outputs(*prefill(), *flags)["logits"]
    np.testing.assert_allclose(logits, np.load(folder / f"prefill_4.expected_{expected}.logits.npy"), atol=1e-5)


def test_a_lower_rank_is_padded_and_a_higher_one_is_refused(rabbet):
    tensors, _ = product("model.layers.1.self_attn.v_proj", 24, 8)
    padded = {name: np.pad(values, [(0, 2 * (size == 2)) for size in values.shape]) for name, values in tensors.items()}
    lower = rabbet.outputs(*prefill(), "--lora", save(tensors))["logits"]
    np.testing.assert_array_equal(lower, rabbet.outputs(*prefill(), "--lora", save(padded, rank=4))["logits"])
    assert np.abs(lower - rabbet.outputs(*prefill())["logits"]).max() > 0.01
    higher = save(product("model.layers.1.self_attn.v_proj", 24, 8, rank=5)[0], rank=5)
    assert "it has rank 5" in rabbet.error("run", *prefill(), "--lora", higher)


def test_what_would_do_nothing_is_refused(rabbet):
    lora = ("--lora", shared_folder("lora/litert-torch") / "adapter_r4.tflite")
    assert "prefill_4_lora_r4" in rabbet.error("run", *prefill(entry="prefill_4"), *lora)
    assert "only an ONNX model" in rabbet.error("run", *prefill(), *lora, "--merge-lora")
    assert "no LoRA inputs" in rabbet.error("run", shared_folder("tflite") / "add.tflite", "--random", *lora)
    deeper = save(
        product("model.layers.0.self_attn.v_proj", 24, 8)[0] | product("model.layers.2.self_attn.v_proj", 24, 8)[0]
    )
    assert "layers.2" in rabbet.error("run", *prefill(), "--lora", deeper)


def test_half_a_pair_binds_and_the_rest_is_reported_as_zero(rabbet):
    adapter = Graph(None).constant("query_w_prime_left_20", np.ones((32, 2048)), "float16")
    line = (shared_folder("lora") / "litert_dummy_lora32_f16_model.tflite", "--entry", "decode", "--random", "--lora")
    assert "lacks 279" in rabbet("run", *line, write("adapter.tflite", serialise(adapter))).err
    adapter = Graph(None).constant("query_w_prime_left_20", np.ones((32, 2047)), "float16")
    assert "[32, 2048]" in rabbet.error("run", *line, write("adapter.tflite", serialise(adapter)))
