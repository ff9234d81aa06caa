"""What `rabbet tune` stores, against every single setting that agrees."""

import json
import statistics
import subprocess
from contextlib import ExitStack
from typing import Any

import numpy as np

from .harness import BUILD, Settings, median, print_heading, print_row, ratios, spread, take_turns
from .models import MODELS, Workload
from .spine import through_rabbet

TURNS = 8


def tune(settings: Settings, workload: Workload) -> dict[str, Any]:
    """On inputs of the shapes that the driver uses."""
    command = [BUILD / "bin/rabbet", "tune", workload.path(), "--json", "--cache-dir", settings.scratch / "cache"]
    for tensor in workload.tensors[1:]:
        name, kind, sizes = tensor.split(":")
        shape = [int(size) for size in sizes.split("x")]
        values = np.ones(shape, "int64") if kind == "i" else np.random.default_rng(0).random(shape, "float32")
        np.save(settings.scratch / f"{name}.npy", values)
        command += [f"--input={name}={settings.scratch / name}.npy"]
    return dict(json.loads(subprocess.check_output([str(word) for word in command], stderr=subprocess.DEVNULL)))


def label(choice: dict[str, Any]) -> str:
    words = [choice["backend"], f"threads: {choice['threads']}", *choice["options"]]
    return ", ".join(words if choice["optimize"] else [*words, "unoptimised"])


def measure(settings: Settings, workload: Workload, choices: list[dict[str, Any]]) -> list[list[float]]:
    """The times of `auto`, then of each choice, in processes that tuning never saw."""
    times: list[list[float]] = [[] for _ in range(1 + len(choices))]
    for _ in range(settings.rounds):
        with ExitStack() as stack:
            subjects = [through_rabbet(settings, "auto", workload, max(settings.threads))]
            for choice in choices:
                options = [f"{key}={value}" for key, value in choice["options"].items()]
                variables = {"BENCH_OPTION": options[-1]} if options else {}
                variables |= {} if choice["optimize"] else {"BENCH_NO_OPTIMIZE": "1"}
                subjects.append(through_rabbet(settings, choice["backend"], workload, choice["threads"], variables))
            turns = take_turns([stack.enter_context(subject) for subject in subjects], "3 1", TURNS)
            for side, answers in zip(times, turns, strict=True):
                side += [answer["run_ms"] for answer in answers]
    return times


def tuning(settings: Settings) -> None:
    print_heading("Tuned / best single setting", "model", "tuned", "best", "best ms", "ratio")
    for workload in (workload for workload in MODELS if settings.match in workload.name):
        report = tune(settings, workload)
        choices = [row for row in report["candidates"] if row["agrees"] and not row["shapes"]]
        tuned, *others = measure(settings, workload, choices)
        best, times = min(zip(choices, others, strict=True), key=lambda pair: statistics.median(pair[1]))
        print_row(workload.name, label(report["chosen"]), label(best), median(times), spread(ratios(tuned, times), 3))
