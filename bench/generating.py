"""Text in and text out: tokenizers, sampling, and the wait for a reply's first word."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from . import llama
from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread
from .language import rabbet_decoder
from .models import download, pruned_smollm, smollm_repository

TOKENIZERS = [
    "openai-community/gpt2",
    smollm_repository("135M"),
    "google-bert/bert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
SIZES = "135M", "1.7B"
QUESTION = "Why is the sky blue?"


def package() -> Any:
    sys.path.insert(0, str(BUILD / "python"))
    import rabbet

    return rabbet


def milliseconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = job()
    elapsed = time.perf_counter() - start
    del result
    return elapsed * 1000


def in_turns(jobs: Sequence[Callable[[], float]], rounds: int) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in jobs]
    for turn in range(rounds):
        for index in range(len(jobs))[:: -1 if turn % 2 else 1]:
            times[index].append(jobs[index]())
    return times


def tokenizing(settings: Settings) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import tokenizers

    print_heading(
        "Tokenizers, on one thread",
        "tokenizer",
        "load ms",
        "tokenizers / rabbet",
        "MB a second",
        "tokenizers / rabbet",
        "in one word",
    )
    prose = "".join(path.read_text() for path in sorted(Path("docs").glob("*.md")))
    for name in (name for name in TOKENIZERS if settings.match in name):
        path = str(download(name, "tokenizer.json"))
        loaders = package().Tokenizer, tokenizers.Tokenizer.from_file
        loads = in_turns([partial(milliseconds, partial(load, path)) for load in loaders], settings.rounds)
        ours, theirs = (load(path) for load in loaders)
        whole, joined = (
            in_turns(
                [
                    partial(milliseconds, partial(ours.encode, text)),
                    partial(milliseconds, partial(theirs.encode_batch_fast, [text])),
                ],
                settings.rounds,
            )
            for text in (prose, "".join(filter(str.isalpha, prose)))
        )
        speed = median(len(prose.encode()) / ms / 1000 for ms in whole[0])
        print_row(
            name,
            median(loads[0], 0),
            spread(ratios(*loads[::-1])),
            speed,
            *(spread(ratios(*times[::-1])) for times in (whole, joined)),
        )


def sampling(settings: Settings) -> None:
    print_heading(
        "Choosing and decoding a token among 151,936, with top-p",
        "threads",
        "microseconds",
        "% of a step of SmolLM2-135M",
    )
    folder = pruned_smollm("135M")
    for threads in settings.threads:
        with (
            Subject([BUILD / "bench/sampling", folder]) as sampler,
            rabbet_decoder(settings, folder, threads, 2048) as model,
        ):
            model.ask("prefill 256")
            jobs = [lambda: float(sampler.ask("go")["ms"]), lambda: float(model.ask("decode 8")["ms"])]
            ours, steps = in_turns(jobs, 4 * settings.rounds)
        print_row(
            threads, median((ms * 1000 for ms in ours), 0), spread([100 * share for share in ratios(ours, steps)], 1)
        )


def time_to_output(command: Sequence[object], marker: bytes = b"", given: bytes = b"") -> float:
    """From before the process starts until it writes `marker`, or else anything."""
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.write(given)
        while marker not in (written := process.stdout.read(4096)) and written:
            pass
        elapsed = time.perf_counter() - start
        process.kill()
    if not written:
        raise SystemExit(f"{command} failed")
    return elapsed * 1000


def first_word(settings: Settings) -> None:
    print_heading(
        "From starting a process to the first word, warm",
        "model",
        "threads",
        "ms",
        "genai / rabbet",
        "llama.cpp / rabbet",
    )
    for size in (size for size in SIZES if settings.match in size):
        folder = pruned_smollm(size)
        command = [
            BUILD / "bin/rabbet",
            "generate",
            folder,
            "--prompt",
            QUESTION,
            f"--cache-dir={settings.scratch}/cache",
        ]
        report = subprocess.run(
            [*map(str, command), "--max-tokens=1", "--json"], capture_output=True, check=True
        ).stdout
        # The driver of llama.cpp loads its tokenizer, but is spared using it.
        prefill = f"prefill {len(json.loads(report)['prompt_tokens'])}\n".encode()
        driver, weights = llama.driver(), llama.gguf(smollm_repository(size))
        for threads in settings.threads:
            jobs = [
                partial(time_to_output, [*command, f"--threads={threads}"]),
                partial(
                    time_to_output, [sys.executable, "bench/scripts/first_word_genai.py", folder, threads, QUESTION]
                ),
                partial(time_to_output, [driver, weights, threads, 256, "flash"], b"tokens", prefill),
            ]
            in_turns(jobs, 1)
            ours, *peers = in_turns(jobs, settings.rounds)
            print_row(f"SmolLM2-{size}", threads, median(ours, 0), *(spread(ratios(peer, ours)) for peer in peers))


def turns(settings: Settings) -> None:
    print_heading(
        "The first word of a later turn",
        "model",
        "threads",
        "second turn ms",
        "tokens before the tenth",
        "tenth / second",
    )
    rabbet = package()
    for size, threads in product((size for size in SIZES if settings.match in size), settings.threads):
        context = rabbet.Context(threads=threads, cache_dir=settings.scratch / "cache")
        model = rabbet.Model(pruned_smollm(size), context=context)
        seconds, tenths = [], []
        for _ in range(settings.rounds):
            generator, waits = rabbet.Generator(model), []
            for turn in range(10):
                start = time.perf_counter()
                reply = generator.chat(
                    f"Tell me a little about the number {turn}, and where it turns up.", max_tokens=40
                )
                next(reply)
                waits.append((time.perf_counter() - start) * 1000)
                str(reply)
            seconds.append(waits[1])
            tenths.append(waits[9])
        print_row(f"SmolLM2-{size}", threads, median(seconds), reply.reused_tokens, spread(ratios(tenths, seconds)))
