"""Times greedy replies from a bundle: RUNTIME BUNDLE THREADS CACHE STEPS.

Each line that it reads is a prompt in JSON. It answers with the time to the first token, and that of each later one.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

runtime, bundle, threads, cache, steps = sys.argv[1:]

if runtime == "rabbet":
    import rabbet

    generator = rabbet.Generator(rabbet.Model(bundle, context=rabbet.Context(threads=int(threads), cache_dir=cache)))

    def reply(prompt: str) -> Iterator[str]:
        # It would otherwise keep what it has read of the last prompt.
        generator.set_adapter(None)
        yield from generator.complete(prompt, max_tokens=int(steps), temperature=0)
else:
    import litert_lm

    engine = litert_lm.Engine(bundle, litert_lm.Backend.CPU(thread_count=int(threads)), cache_dir=cache)
    greedy = litert_lm.SamplerConfig(top_k=1)

    def reply(prompt: str) -> Iterator[str]:
        with engine.create_session(
            apply_prompt_template=False, sampler_config=greedy, max_output_tokens=int(steps)
        ) as session:
            session.run_prefill([prompt])
            yield from (piece.texts[0] for piece in session.run_decode_async())


print("{}", flush=True)
for line in sys.stdin:
    start = time.perf_counter()
    times = [(time.perf_counter() - start) * 1000 for _ in reply(json.loads(line))]
    peak_mb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    step_ms = (times[-1] - times[0]) / (len(times) - 1)
    print(json.dumps({"prefill_ms": times[0], "step_ms": step_ms, "peak_mb": peak_mb}), flush=True)
