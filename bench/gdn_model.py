"""A whole model of Gated DeltaNet layers, against onnxruntime-genai."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .harness import Settings, median, print_heading, print_row, ratios, spread, take_turns
from .models import build_with_genai, cached
from .state import compile_ahead, genai_decoder, rabbet_decoder

PROMPT = 256
STEPS_A_TURN = 8
TURNS = 6
MAX_LENGTH = PROMPT + STEPS_A_TURN * TURNS + 2


def export(target: Path, *options: str) -> None:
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
        build_with_genai(source, target, "exclude_embeds=false", *options)


def whole_model(settings: Settings) -> None:
    print_heading("A whole model: onnxruntime-genai / rabbet", "case", "genai ms", "ratio")
    whole = cached("qwen-sized-int4", export)
    pruned = cached("qwen-sized-int4-pruned", lambda target: export(target, "prune_lm_head=true"))
    compile_ahead(settings, whole)
    compile_ahead(settings, whole, "--last-token")
    for threads in settings.threads:
        starts = [
            partial(genai_decoder, whole, threads, MAX_LENGTH),
            partial(genai_decoder, pruned, threads, MAX_LENGTH),
            partial(rabbet_decoder, settings, whole, threads, MAX_LENGTH),
            partial(rabbet_decoder, settings, whole, threads, MAX_LENGTH, "last-token"),
        ]
        prefill: list[list[float]] = [[] for _ in starts]
        decode: list[list[float]] = [[] for _ in starts]
        for _ in range(settings.rounds):
            with ExitStack() as stack:
                subjects = [stack.enter_context(start()) for start in starts]
                take_turns(subjects, f"prefill {PROMPT}", 2)
                for times, line, turns in (
                    (prefill, f"prefill {PROMPT}", 4),
                    (decode, f"decode {STEPS_A_TURN}", TURNS),
                ):
                    for own, answers in zip(times, take_turns(subjects, line, turns), strict=True):
                        own += [answer["ms"] for answer in answers]
        for case, theirs, ours in (
            ("prefill", prefill[0], prefill[2]),
            ("prefill, last token", prefill[0], prefill[3]),
            ("prefill, last token, against the pruned export", prefill[1], prefill[3]),
            ("decode", decode[0], decode[2]),
        ):
            print_row(f"{case}, threads: {threads}", median(theirs, 2), spread(ratios(theirs, ours)))
