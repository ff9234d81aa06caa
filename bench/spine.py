"""Opening and running models through rabbet, against a plain C program that calls the vendor."""

import functools
import itertools
import json
import math
import re
import shutil
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import MODELS, ONE_NODE, OTHER_SHAPES, TFLITE_MODELS, Workload, after_transformer_optimizer

TURN_MS = 100


@functools.cache
def library_of(backend: str) -> str:
    report = json.loads(subprocess.check_output([BUILD / "bin/rabbet", "devices", "--json"]))
    return next(str(found["path"]) for found in report["backends"] if found["name"] == backend)


def direct(backend: str, workload: Workload, threads: int) -> Subject:
    return Subject(
        [BUILD / f"bench/direct_{backend}", library_of(backend), workload.path(), threads, *workload.tensors]
    )


def through_rabbet(
    settings: Settings, backend: str, workload: Workload, threads: int, variables: Mapping[str, object] | None = None
) -> Subject:
    command = [BUILD / "bench/through_rabbet", backend, workload.path(), threads, *workload.tensors]
    return Subject(command, {"RABBET_CACHE_DIR": settings.scratch / "cache", **(variables or {})})


def check_agreement(vendor: Subject, rabbet: Subject, tolerance: float = 1e-3) -> None:
    theirs, ours = vendor.greeting["first_value"], rabbet.greeting["first_value"]
    if not math.isclose(theirs, ours, rel_tol=tolerance, abs_tol=tolerance / 10):
        raise SystemExit(f"the vendor gives {theirs}, but rabbet gives {ours}")


def chosen(settings: Settings, backend: str, onnx_workloads: list[Workload]) -> list[Workload]:
    workloads = TFLITE_MODELS if backend == "litert" else onnx_workloads
    # OpenVINO refuses the branches of a merged decoder, whose outputs have no fixed rank.
    taken = (workload for workload in workloads if backend != "openvino" or "decoder" not in workload.name)
    return [workload for workload in taken if settings.match in workload.name]


def peers_of(backend: str, workload: Workload) -> list[Workload]:
    # Of a merged decoder, that optimiser writes a model that does not load.
    is_optimizable = backend == "onnxruntime" and workload.transformer and "decoder" not in workload.name
    return [workload, after_transformer_optimizer(workload)] if is_optimizable else [workload]


def print_means(gains: Mapping[Workload, Sequence[float]], columns: Sequence[int], digits: int) -> None:
    """`gains` has a figure for each of `columns`, which count from the one after the model's name."""
    transformers = [row for workload, row in gains.items() if workload.transformer]
    for name, rows in ("transformers", transformers), ("all", list(gains.values())):
        means = dict(zip(columns, map(statistics.geometric_mean, zip(*rows, strict=True)), strict=False))
        if rows:
            print_row(
                f"geometric mean, {name}",
                *(f"{means[i]:.{digits}f}" if i in means else "" for i in range(columns[-1] + 1)),
            )


def open_once(subject: Subject) -> dict[str, float]:
    with subject:
        return {**subject.greeting, "peak_mb": subject.ask("1 1")["peak_mb"]}


def opens(settings: Settings) -> None:
    """Each round has a new process for each peer and for rabbet."""
    for backend, threads in itertools.product(settings.backends, settings.threads):
        columns = "vendor ms", "warm ms", "vendor / warm", "optimised / warm", "cold ms", "first run ms", "peak MiB"
        print_heading(f"Open, {backend}, threads: {threads}", "model", *columns)
        gains = {}
        for workload in chosen(settings, backend, MODELS):
            starts = [functools.partial(through_rabbet, settings, backend, workload, threads)]
            starts += [functools.partial(direct, backend, peer, threads) for peer in peers_of(backend, workload)]
            workload.path().read_bytes()
            shutil.rmtree(settings.scratch / "cache", ignore_errors=True)
            with starts[0]() as cold:
                cold_ms = cold.greeting["open_ms"]
            rounds = ([open_once(start()) for start in starts] for _ in range(settings.rounds))
            warm, vendor, *optimized = zip(*rounds, strict=True)
            warm_ms, vendor_ms, *optimized_ms = (
                [run["open_ms"] for run in runs] for runs in (warm, vendor, *optimized)
            )
            gains[workload] = [statistics.median(ratios(vendor_ms, warm_ms))]
            pairs = (
                " / ".join(median((run[key] for run in runs), 0) for runs in (vendor, warm))
                for key in ("first_run_ms", "peak_mb")
            )
            beside = median(ratios(optimized_ms[0], warm_ms)) if optimized_ms else ""
            gain = spread(ratios(vendor_ms, warm_ms), 1)
            print_row(workload.name, median(vendor_ms, 0), median(warm_ms), gain, beside, f"{cold_ms:.0f}", *pairs)
        print_means(gains, [2], 1)


def paired_runs(
    settings: Settings, backend: str, workload: Workload, threads: int, peers: Sequence[Workload] = ()
) -> list[list[float]]:
    """Times of each peer, by default the workload itself, and then of rabbet.

    Each round has new processes, since a process keeps its luck with memory.
    """
    times: list[list[float]] = [[] for _ in range(max(1, len(peers)) + 1)]
    for _ in range(settings.rounds):
        with ExitStack() as stack:
            subjects = [stack.enter_context(direct(backend, peer, threads)) for peer in peers or [workload]]
            subjects.append(stack.enter_context(through_rabbet(settings, backend, workload, threads)))
            # In a model that rounds its activations, the last bit of a float can change a whole step.
            if not workload.is_random:
                check_agreement(subjects[0], subjects[-1], 0.2 if "int8" in workload.name else 1e-3)
            is_long = subjects[0].greeting["first_run_ms"] > TURN_MS
            run_ms = min(subject.ask("1 1" if is_long else "3 1")["run_ms"] for subject in subjects)
            batch = math.ceil(0.5 / run_ms)
            answers = take_turns(subjects, f"{math.ceil(TURN_MS / (batch * run_ms))} {batch}", 2 if is_long else 4)
        for kept, runs in zip(times, answers, strict=True):
            kept += [run["run_ms"] for run in runs]
    return times


def runs(settings: Settings) -> None:
    for backend in settings.backends:
        parts = "vendor ms", "vendor / rabbet", "optimised / rabbet"
        columns = (f"{what}, threads: {threads}" for threads in settings.threads for what in parts)
        print_heading(f"Steady runs, {backend}", "model", *columns)
        gains: dict[Workload, list[float]] = {}
        for workload in chosen(settings, backend, MODELS + OTHER_SHAPES):
            cells = []
            for threads in settings.threads:
                theirs, *optimized, ours = paired_runs(
                    settings, backend, workload, threads, peers_of(backend, workload)
                )
                beside = median(ratios(optimized[0], ours), 2) if optimized else ""
                cells += [median(theirs), spread(ratios(theirs, ours)), beside]
                if workload not in OTHER_SHAPES:
                    gains.setdefault(workload, []).append(statistics.median(ratios(theirs, ours)))
            print_row(workload.name, *cells)
        print_means(gains, range(1, len(parts) * len(settings.threads), len(parts)), 2)


def share_of_memory(subject: Subject) -> float:
    """In MiB, with each shared page divided among the processes that map it."""
    sizes = Path(f"/proc/{subject.process.pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+)", sizes, re.M)[0]) / 1024


def sharing(settings: Settings) -> None:
    print_heading("MiB that processes on one model take together", "model", "file", "one process", "four processes")
    for workload in chosen(settings, "onnxruntime", [workload for workload in MODELS if workload.transformer]):
        totals = []
        for start in direct, functools.partial(through_rabbet, settings):
            with ExitStack() as stack:
                subjects = [stack.enter_context(start("onnxruntime", workload, 1)) for _ in range(4)]
                four = sum(map(share_of_memory, subjects))
            with start("onnxruntime", workload, 1) as alone:
                totals.append((share_of_memory(alone), four))
        pairs = (f"{vendor:.0f} / {own:.0f}" for vendor, own in zip(*totals, strict=True))
        print_row(workload.name, f"{workload.path().stat().st_size / 2**20:.0f}", *pairs)


def overhead(settings: Settings) -> None:
    print_heading("A run of a one-node model", "case", "vendor ns", "rabbet adds ns")
    backends = [backend for backend in settings.backends if backend != "litert"]
    for backend, workload, threads in itertools.product(backends, ONE_NODE, settings.threads):
        theirs, ours = paired_runs(settings, backend, workload, threads)
        added = [(mine - vendor) * 1e6 for mine, vendor in zip(ours, theirs, strict=True)]
        print_row(
            f"{backend}, {workload.name}, threads: {threads}", median((ms * 1e6 for ms in theirs), 0), spread(added, 0)
        )
