"""Opening and running models through rabbet, against a plain C program that calls the vendor."""

import functools
import itertools
import json
import math
import shutil
import statistics
import subprocess
from collections.abc import Iterator, Mapping

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import MODELS, ONE_NODE, SHORT_INPUTS, TFLITE_MODELS, Workload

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


def check_agreement(vendor: Subject, rabbet: Subject) -> None:
    theirs, ours = vendor.greeting["first_value"], rabbet.greeting["first_value"]
    if not math.isclose(theirs, ours, rel_tol=1e-3, abs_tol=1e-4):
        raise SystemExit(f"the vendor gives {theirs}, but rabbet gives {ours}")


def chosen(settings: Settings, backend: str, onnx_workloads: list[Workload]) -> list[Workload]:
    workloads = TFLITE_MODELS if backend == "litert" else onnx_workloads
    return [workload for workload in workloads if settings.match in workload.name]


def open_once(subject: Subject) -> dict[str, float]:
    with subject:
        return {**subject.greeting, "peak_mb": subject.ask("2 1")["peak_mb"]}


def open_rounds(settings: Settings, backend: str, workload: Workload, threads: int) -> Iterator[list[dict[str, float]]]:
    """Each round is three new processes: the vendor, rabbet with an empty cache, and rabbet again."""
    workload.path().read_bytes()
    for _ in range(settings.rounds):
        shutil.rmtree(settings.scratch / "cache", ignore_errors=True)
        vendor = open_once(direct(backend, workload, threads))
        yield [vendor, *(open_once(through_rabbet(settings, backend, workload, threads)) for _ in range(2))]


def opens(settings: Settings) -> None:
    for backend, threads in itertools.product(settings.backends, settings.threads):
        columns = ("vendor ms", "warm ms", "vendor / warm", "cold / vendor", "library ms", "first run ms", "peak MiB")
        print_heading(f"Open, {backend}, threads: {threads}", "model", *columns)
        gains = []
        for workload in chosen(settings, backend, MODELS):
            vendor, cold, warm = zip(*open_rounds(settings, backend, workload, threads), strict=True)
            vendor_ms, cold_ms, warm_ms = ([run["open_ms"] for run in runs] for runs in (vendor, cold, warm))
            gains.append(statistics.median(ratios(vendor_ms, warm_ms)))
            pairs = (
                " / ".join(median((run[key] for run in runs), 0) for runs in (vendor, warm))
                for key in ("runtime_ms", "first_run_ms", "peak_mb")
            )
            gain, cost = spread(ratios(vendor_ms, warm_ms), 1), spread(ratios(cold_ms, vendor_ms))
            print_row(workload.name, median(vendor_ms), median(warm_ms), gain, cost, *pairs)
        print_row("geometric mean", "", "", f"{statistics.geometric_mean(gains):.1f}", "", "", "", "")


def paired_runs(settings: Settings, backend: str, workload: Workload, threads: int) -> tuple[list[float], list[float]]:
    """Times of the vendor and of rabbet. Each round has new processes, since a process keeps its luck with memory."""
    theirs: list[float] = []
    ours: list[float] = []
    for _ in range(settings.rounds):
        with (
            direct(backend, workload, threads) as vendor,
            through_rabbet(settings, backend, workload, threads) as rabbet,
        ):
            check_agreement(vendor, rabbet)
            run_ms = min(subject.ask("3 1")["run_ms"] for subject in (vendor, rabbet))
            batch = math.ceil(0.5 / run_ms)
            answers = take_turns([vendor, rabbet], f"{math.ceil(TURN_MS / (batch * run_ms))} {batch}", turns=4)
        for times, runs in zip((theirs, ours), answers, strict=True):
            times += [run["run_ms"] for run in runs]
    return theirs, ours


def runs(settings: Settings) -> None:
    for backend in settings.backends:
        columns = (f"{what}, threads: {threads}" for threads in settings.threads for what in ("vendor ms", "ratio"))
        print_heading(f"Steady runs, {backend}: rabbet / vendor", "model", *columns)
        for workload in chosen(settings, backend, SHORT_INPUTS + MODELS):
            cells = []
            for threads in settings.threads:
                theirs, ours = paired_runs(settings, backend, workload, threads)
                cells += [median(theirs, 2), spread(ratios(ours, theirs))]
            print_row(workload.name, *cells)


def overhead(settings: Settings) -> None:
    print_heading("A run of a one-node model", "case", "vendor ns", "rabbet adds ns")
    backends = [backend for backend in settings.backends if backend != "litert"]
    for backend, workload, threads in itertools.product(backends, ONE_NODE, settings.threads):
        theirs, ours = paired_runs(settings, backend, workload, threads)
        added = [(mine - vendor) * 1e6 for mine, vendor in zip(ours, theirs, strict=True)]
        print_row(
            f"{backend}, {workload.name}, threads: {threads}", median((ms * 1e6 for ms in theirs), 0), spread(added, 0)
        )
