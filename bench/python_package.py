"""The Python package against ONNX Runtime's own: one call, and a whole script."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .harness import BUILD, Settings, median, print_heading, print_row, ratios, spread
from .models import download, one_node

PACKAGE = BUILD / "python"
TURNS_A_ROUND = 8


def run_script(settings: Settings, name: str, *arguments: object) -> str:
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE), "RABBET_CACHE_DIR": str(settings.scratch / "cache")}
    command = [sys.executable, f"bench/scripts/{name}.py", *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def call(settings: Settings) -> None:
    print_heading(
        "One call from Python, on a one-node model", "call", "ONNX Runtime us", "rabbet us", "rabbet / vendor"
    )
    times: dict[str, list[float]] = {}
    for _ in range(settings.rounds):
        for name, turns in json.loads(run_script(settings, "time_calls", one_node())).items():
            times.setdefault(name, []).extend(turns)
    vendors = [times.pop(name) for name in list(times) if name.startswith("vendor")]
    best = min(vendors, key=statistics.median)
    for name, ours in times.items():
        print_row(f"`{name}`", median(best, 2), median(ours, 2), spread(ratios(ours, best)))


def save_optimized(source: Path, target: Path) -> Path:
    """What somebody could do by hand in place of rabbet's cache."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    onnxruntime.InferenceSession(source, options)
    return target


def time_scripts(settings: Settings, subjects: Mapping[str, Sequence[object]]) -> dict[str, list[float]]:
    """Milliseconds from start to exit. The order flips at every turn."""
    times: dict[str, list[float]] = {name: [] for name in subjects}
    for turn in range(settings.rounds * TURNS_A_ROUND):
        for name in list(subjects)[:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            run_script(settings, "embed_sentence", *subjects[name])
            times[name].append((time.perf_counter() - start) * 1000)
    return times


def script(settings: Settings) -> None:
    print_heading(
        "A script that embeds one sentence with MiniLM", "peer", "ONNX Runtime ms", "rabbet ms", "vendor / rabbet"
    )
    model, tokenizer = (download("Xenova/all-MiniLM-L6-v2", file) for file in ("onnx/model.onnx", "tokenizer.json"))
    optimized = save_optimized(model, settings.scratch / "optimized.onnx")
    # As pip does when it installs a package.
    compileall.compile_dir(PACKAGE / "rabbet", quiet=1)
    subjects = {
        "the same script": ("onnxruntime", tokenizer, model),
        "rabbet": ("rabbet", tokenizer, model),
        "with an optimised model saved by hand": ("onnxruntime", tokenizer, optimized, "unoptimised"),
    }
    # This also warms the caches.
    expected, *others = (json.loads(run_script(settings, "embed_sentence", *words)) for words in subjects.values())
    for embedding in others:
        np.testing.assert_allclose(embedding, expected, atol=1e-5)
    times = time_scripts(settings, subjects)
    ours = times.pop("rabbet")
    for name, theirs in times.items():
        print_row(name, median(theirs, 0), median(ours, 0), spread(ratios(theirs, ours)))


def importing(settings: Settings) -> None:
    print_heading("Starting Python and importing the package", "ONNX Runtime ms", "rabbet ms", "rabbet / vendor")
    compileall.compile_dir(PACKAGE / "rabbet", quiet=1)
    times: dict[str, list[float]] = {"onnxruntime": [], "rabbet": []}
    for turn in range(settings.rounds * TURNS_A_ROUND):
        for name in list(times)[:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", f"import {name}"], env={**os.environ, "PYTHONPATH": str(PACKAGE)}, check=True
            )
            times[name].append((time.perf_counter() - start) * 1000)
    theirs, ours = times.values()
    print_row(median(theirs, 0), median(ours, 0), spread(ratios(ours, theirs)))
