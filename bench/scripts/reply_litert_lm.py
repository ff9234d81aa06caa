"""Streams LiteRT-LM's greedy reply to a rendered prompt: BUNDLE THREADS CACHE MOST_TOKENS PROMPT."""

import sys

import litert_lm

bundle, threads, cache, most_tokens, prompt = sys.argv[1:]
engine = litert_lm.Engine(bundle, litert_lm.Backend.CPU(thread_count=int(threads)), cache_dir=cache)
greedy = litert_lm.SamplerConfig(top_k=1)
session = engine.create_session(apply_prompt_template=False, sampler_config=greedy, max_output_tokens=int(most_tokens))
session.run_prefill([prompt])
for piece in session.run_decode_async():
    print(piece.texts[0], end="", flush=True)
