"""A .litertlm bundle on rabbet and on LiteRT-LM, both through their Python packages."""

import json
import sys
from functools import partial

from .generating import QUESTION, in_turns, time_to_output
from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import litert_lm_python, smollm_bundle

STEPS = 32


def rendered(message: str) -> str:
    """Both runtimes put the start token, <|im_start|>, before it."""
    return f"user\n{message}<|im_end|>\n<|im_start|>assistant\n"


def compare(settings: Settings) -> None:
    print_heading(
        "SmolLM2-135M in int8, as a bundle",
        "threads",
        "prefill ms",
        "LiteRT-LM / rabbet",
        "step ms",
        "LiteRT-LM / rabbet",
        "peak MiB, LiteRT-LM / rabbet",
        "warm first word ms",
        "LiteRT-LM / rabbet",
    )
    bundle, python = smollm_bundle(), litert_lm_python()
    cache = settings.scratch / "bundles"
    cache.mkdir(mode=0o700, exist_ok=True)
    long_prompt = json.dumps(
        rendered("A rabbet is a groove in the edge of a board. " * 18 + "Tell me a story about one.")
    )
    for threads in settings.threads:
        command = [BUILD / "bin/rabbet", "generate", bundle, f"--threads={threads}", f"--cache-dir={cache}", "--raw"]
        starts = [
            partial(time_to_output, [*command, "--prompt", rendered(QUESTION)]),
            partial(
                time_to_output,
                [python, "bench/scripts/reply_litert_lm.py", bundle, threads, cache, STEPS, rendered(QUESTION)],
            ),
        ]
        in_turns(starts, 1)
        first, their_first = in_turns(starts, settings.rounds)
        script, arguments = "bench/scripts/time_bundle.py", (bundle, threads, cache, STEPS)
        with (
            Subject([sys.executable, script, "rabbet", *arguments], {"PYTHONPATH": BUILD / "python"}) as ours,
            Subject([python, script, "litert-lm", *arguments]) as theirs,
        ):
            mine, peer = (answers[1:] for answers in take_turns([ours, theirs], long_prompt, 1 + settings.rounds))
        cells = []
        for key in "prefill_ms", "step_ms":
            times = [answer[key] for answer in mine]
            cells += [median(times), spread(ratios((answer[key] for answer in peer), times))]
        memory = f"{peer[-1]['peak_mb']:.0f} / {mine[-1]['peak_mb']:.0f}"
        print_row(threads, *cells, memory, median(first, 0), spread(ratios(their_first, first)))
