"""A graph that was built in C against the same network's export, and the time to build long graphs."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import RESNET_18, Workload, download
from .spine import through_rabbet

EXPORT = RESNET_18
STAGES = ("build", "lower", "rewrite")


def build_resnet(scratch: Path) -> float:
    """Runs the example, which saves built.onnx. Returns its relative L2 error against the export."""
    image = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("float32")
    image.tofile(scratch / "image")
    files = [
        download("timm/resnet18.a1_in1k", "model.safetensors"),
        *(scratch / name for name in ("image", "logits", "built.onnx")),
    ]
    environment = {"RABBET_CACHE_DIR": str(scratch / "cache")}
    subprocess.run([BUILD / "examples/resnet", *files], check=True, env=environment, stdout=subprocess.DEVNULL)
    expected: npt.NDArray[np.float32] = onnxruntime.InferenceSession(EXPORT.path()).run(None, {"image": image})[0][0]
    return float(np.linalg.norm(np.fromfile(scratch / "logits", "float32") - expected) / np.linalg.norm(expected))


def resnet_rows(settings: Settings) -> None:
    error = build_resnet(settings.scratch)
    print_heading(f"ResNet-18: built / exported (relative L2 error {error:.0e})", "case", "exported ms", "ratio")
    built = Workload("built", lambda: settings.scratch / "built.onnx", EXPORT.tensors)
    backends = [backend for backend in settings.backends if backend != "litert"]
    for backend, threads in itertools.product(backends, settings.threads):
        times: list[list[float]] = [[], []]
        for _ in range(settings.rounds):
            with (
                through_rabbet(settings, backend, EXPORT, threads) as theirs,
                through_rabbet(settings, backend, built, threads) as ours,
            ):
                for side, answers in zip(times, take_turns([theirs, ours], "2 1", 10), strict=True):
                    side += [answer["run_ms"] for answer in answers]
        print_row(f"{backend}, threads: {threads}", median(times[0], 2), spread(ratios(times[1], times[0]), 3))


def graphs(settings: Settings) -> None:
    resnet_rows(settings)
    print_heading("Long graphs", "stage", "10,000 operators, ms", "100,000", "ratio")
    rounds = []
    for _ in range(2 * settings.rounds):
        with Subject([BUILD / "bench/graph_building"]) as one, Subject([BUILD / "bench/graph_building"]) as other:
            rounds.append((one.ask("10000"), other.ask("100000")))
    for stage in STAGES:
        short, long = ([pair[side][stage] for pair in rounds] for side in (0, 1))
        print_row(stage, median(short), median(long), spread(ratios(long, short), 1))
