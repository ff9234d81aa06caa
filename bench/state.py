"""Models with state: decoding against onnxruntime-genai, and streaming against ONNX Runtime called directly."""

import itertools
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import SILERO, smollm
from .spine import check_agreement, direct, library_of, through_rabbet

STEPS_A_TURN = 2
TURNS = 32
FRAMES_AN_HOUR = 3600 * 16000 // 512


def genai_decoder(folder: Path, threads: int, max_length: int) -> Subject:
    library = next(
        Path(str(distribution("onnxruntime-genai").locate_file("onnxruntime_genai"))).glob("libonnxruntime-genai.so*")
    )
    runtime = library_of("onnxruntime")
    return Subject(
        [BUILD / "bench/decode_genai", folder, threads, max_length, runtime, library], {"ORT_LIB_PATH": runtime}
    )


def rabbet_decoder(settings: Settings, folder: Path, threads: int, max_length: int, *extra: str) -> Subject:
    command = [BUILD / "bench/decode_rabbet", folder, threads, max_length, *extra]
    return Subject(command, {"RABBET_CACHE_DIR": settings.scratch / "cache"})


def compile_ahead(settings: Settings, folder: Path, *flags: str) -> None:
    command = [f"{BUILD}/bin/rabbet", "compile", f"{folder}/model.onnx", f"--cache-dir={settings.scratch}/cache"]
    subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)


def decode(settings: Settings) -> None:
    columns = ("genai ms a token", "genai / rabbet", "peak MiB", "same tokens")
    print_heading("SmolLM2-135M-Instruct, int4, greedy decoding", "case", *columns)
    folder = smollm()
    compile_ahead(settings, folder)
    for prompt, threads in itertools.product((256, 2048), settings.threads):
        length = prompt + STEPS_A_TURN * TURNS + 2
        theirs, ours = [], []
        for _ in range(settings.rounds):
            with (
                genai_decoder(folder, threads, length) as genai,
                rabbet_decoder(settings, folder, threads, length) as rabbet,
            ):
                take_turns([genai, rabbet], f"prefill {prompt}", 1)
                answers = take_turns([genai, rabbet], f"decode {STEPS_A_TURN}", TURNS)
            theirs += answers[0]
            ours += answers[1]
        times = [[answer["ms"] for answer in side] for side in (theirs, ours)]
        peaks = " / ".join(f"{max(answer['peak_mb'] for answer in side):.0f}" for side in (theirs, ours))
        same = all(a["tokens"] == b["tokens"] for a, b in zip(theirs, ours, strict=True))
        print_row(
            f"after {prompt} tokens, threads: {threads}",
            median(times[0], 2),
            spread(ratios(*times)),
            peaks,
            "yes" if same else "NO",
        )


def stream(settings: Settings) -> None:
    columns = ("vendor us a frame", "rabbet / vendor", "worst us", "allocations a frame", "growth in an hour, KiB")
    print_heading("Silero VAD on one thread", "model", *columns)
    theirs, ours = [], []
    for _ in range(settings.rounds):
        with direct("onnxruntime", SILERO, 1) as vendor, through_rabbet(settings, "onnxruntime", SILERO, 1) as rabbet:
            check_agreement(vendor, rabbet)
            take_turns([vendor, rabbet], "100 1", 1)
            answers = take_turns([vendor, rabbet], "300 1", 20)
        theirs += answers[0]
        ours += answers[1]
    with direct("onnxruntime", SILERO, 1) as vendor, through_rabbet(settings, "onnxruntime", SILERO, 1) as rabbet:
        hours = take_turns([vendor, rabbet], f"{FRAMES_AN_HOUR // 60} 1", 61)
    times = [[answer["run_ms"] * 1000 for answer in side] for side in (theirs, ours)]
    worst = " / ".join(f"{max(minute['worst_ms'] for minute in hour[1:]) * 1000:.0f}" for hour in hours)
    allocations = " / ".join(median((minute["allocations"] for minute in hour), 0) for hour in hours)
    growth = " / ".join(f"{(hour[-1]['resident_mb'] - hour[1]['resident_mb']) * 1024:.0f}" for hour in hours)
    print_row(SILERO.name, median(times[0]), spread(ratios(times[1], times[0]), 3), worst, allocations, growth)
