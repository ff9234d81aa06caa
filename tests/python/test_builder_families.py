"""Tiny random models of the families that onnxruntime-genai's builder writes, with and without rabbet's operators."""

import sys

import numpy as np
import pytest
from cli.driver import only_in_plain_full, output_of
from helpers import needs_fast_products, operators_of

import rabbet

pytestmark = [only_in_plain_full, needs_fast_products]
SIZES = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2, "vocab_size": 200}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 128}
FAMILIES = [
    ("Qwen2", {}, ["is_symmetric=false"]),
    ("Gemma2", {"head_dim": 48, "sliding_window": 8, "attn_logit_softcapping": 2.0}, ["block_size=16"]),
    ("Mistral", {"sliding_window": 8}, ["block_size=128", "prune_lm_head=true"]),
    ("Phi", {"partial_rotary_factor": 0.5}, ["block_size=64"]),
    ("Llama", {"tie_word_embeddings": True}, ["algo_config=k_quant_last"]),
]


def export(family, settings, options):
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    config = getattr(transformers, f"{family}Config")(initializer_range=0.1, **SIZES, **HEADS, **ids, **settings)
    network = getattr(transformers, f"{family}ForCausalLM")(config)
    for name, parameter in network.named_parameters():
        if "bias" in name or "norm" in name:
            parameter.data += torch.randn_like(parameter) / 5
    network.save_pretrained("source")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("source")
    flags = ["-i", "source", "-o", "out", "-p", "int4", "-e", "cpu", "-c", "scratch", "--extra_options"]
    output_of(sys.executable, "-m", "onnxruntime_genai.models.builder", *flags, "accuracy_level=1", *options)


@pytest.mark.parametrize(("family", "settings", "options"), FAMILIES, ids=[case[0] for case in FAMILIES])
def test_a_family_keeps_its_logits(family, settings, options):
    export(family, settings, options)
    ours, vendor = (rabbet.Model("out/model.onnx", no_rewrite=plain).session(state=True) for plain in (False, True))
    for count in 20, 1, 1, 3, 14:
        inputs = {"input_ids": np.random.default_rng(count).integers(0, 200, (1, count))}
        expected = vendor.run(inputs)["logits"]
        assert np.linalg.norm(ours.run(inputs)["logits"] - expected) < 1e-4 * np.linalg.norm(expected)
    operators = operators_of("out/model.onnx")
    assert "CachedAttention" in operators and not {"MatMulNBits", "GroupQueryAttention"} & set(operators)
