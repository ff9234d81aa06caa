"""A model of Gated DeltaNet and attention layers, for the benchmark of language models."""

import tempfile
from pathlib import Path

from .models import build_with_genai, cached


def export(target: Path) -> None:
    """Qwen3.5-0.8B's layer sizes, with a third of its layers, a fifth of its words, and seeded random weights."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    text = transformers.Qwen3_5TextConfig(
        num_hidden_layers=8,
        hidden_size=1024,
        intermediate_size=3584,
        linear_num_key_heads=16,
        linear_num_value_heads=16,
        linear_key_head_dim=128,
        linear_value_head_dim=128,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=256,
        vocab_size=49152,
        max_position_embeddings=8192,
        rope_parameters={
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.25,
            "mrope_section": [11, 11, 10],
            "mrope_interleaved": True,
        },
        bos_token_id=1,
        eos_token_id=2,
    )
    # The builder takes only the model with a vision tower, and leaves that out.
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 1024}
    config = transformers.Qwen3_5Config(text_config=text.to_dict(), vision_config=vision)
    with tempfile.TemporaryDirectory() as source:
        transformers.Qwen3_5ForConditionalGeneration(config).save_pretrained(source)
        # The builder insists on a tokenizer.
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)  # type: ignore[no-untyped-call, unused-ignore]
        tokenizer.save_pretrained(source)
        build_with_genai(source, target, "exclude_embeds=false", "prune_lm_head=true")


def hybrid() -> Path:
    return cached("qwen-sized-int4-pruned", export)
