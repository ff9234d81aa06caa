"""Models with a rank-8 adapter, against the same models without one."""

import json
import shutil
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .models import MINILM, smollm
from .spine import through_rabbet

RANK = 8
TURNS = 10
Sizes = dict[str, tuple[int, int]]
QUERY_VALUE: Sizes = {"attention.self.query": (384, 384), "attention.self.value": (384, 384)}
ALL_LINEAR: Sizes = {
    **QUERY_VALUE,
    "attention.self.key": (384, 384),
    "attention.output.dense": (384, 384),
    "intermediate.dense": (384, 1536),
    "output.dense": (1536, 384),
}
SMOLLM_QUERY_VALUE: Sizes = {"self_attn.q_proj": (576, 576), "self_attn.v_proj": (576, 192)}


def write_adapter(folder: Path, prefix: str, layers: int, sizes: Sizes) -> Path:
    random = np.random.default_rng(0)
    header, data = {}, b""
    for layer in range(layers):
        for module, (inputs, outputs) in sizes.items():
            for side, shape in ("A", (RANK, inputs)), ("B", (outputs, RANK)):
                values = (random.normal(size=shape) / 50).astype("<f4").tobytes()
                name = f"base_model.model.{prefix}.{layer}.{module}.lora_{side}.weight"
                header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
                data += values
    text = json.dumps(header).encode()
    folder.mkdir(exist_ok=True)
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": RANK, "lora_alpha": RANK}))
    return folder


def slowdowns(subjects: list[Subject], line: str, key: str) -> Iterator[list[float]]:
    """The first subject's times, and then each other's over those."""
    plain, *others = ([answer[key] for answer in answers] for answers in take_turns(subjects, line, TURNS))
    yield plain
    yield from (ratios(times, plain) for times in others)


def minilm_rows(settings: Settings, backend: str, cases: dict[str, dict[str, object]]) -> None:
    results: list[list[float]] = [[] for _ in range(len(cases) + 1)]
    for _ in range(settings.rounds):
        with ExitStack() as stack:
            variables: list[dict[str, object]] = [{}, *cases.values()]
            subjects = [stack.enter_context(through_rabbet(settings, backend, MINILM, 1, own)) for own in variables]
            for total, more in zip(results, slowdowns(subjects, "3 1", "run_ms"), strict=True):
                total += more
    for name, result in zip(cases, results[1:], strict=True):
        print_row(f"MiniLM-L6, {name}, {backend}", median(results[0], 2), spread(result, 3))


def smollm_row(settings: Settings, backend: str, precision: str, adapter: Path) -> None:
    command = [BUILD / "bench/decode_rabbet", smollm(precision), 1, 256]
    variables = {"RABBET_CACHE_DIR": settings.scratch / "cache", "BENCH_BACKEND": backend}
    results: list[list[float]] = [[], []]
    # Two processes of one model differ by up to a tenth, with where their weights land, so this takes more of them.
    for _ in range(3 * settings.rounds):
        with Subject(command, variables) as plain, Subject(command, {**variables, "BENCH_ADAPTER": adapter}) as adapted:
            take_turns([plain, adapted], "prefill 32", 1)
            for total, more in zip(results, slowdowns([plain, adapted], "decode 2", "ms"), strict=True):
                total += more
    print_row(f"SmolLM2-135M {precision}, query and value, {backend}", median(results[0], 2), spread(results[1], 3))


def swap_row(settings: Settings, backend: str, name: str, adapter: Path) -> None:
    reports = []
    for _ in range(settings.rounds):
        shutil.rmtree(settings.scratch / "cache", ignore_errors=True)
        command = [str(word) for word in (BUILD / "bench/swap", backend, MINILM.path(), adapter)]
        environment = {"RABBET_CACHE_DIR": str(settings.scratch / "cache")}
        reports.append(json.loads(subprocess.check_output(command, env=environment)))
    swaps, merges = ([report[key] for report in reports] for key in ("swap_ms", "merge_ms"))
    growth = reports[0]["bytes"] / (adapter / "adapter_model.safetensors").stat().st_size
    thousandths = spread([1000 * ratio for ratio in ratios(swaps, merges)], 3)
    print_row(
        f"{name}, {backend}", median((1000 * ms for ms in swaps), 0), median(merges, 0), thousandths, f"{growth:.3f}"
    )


def adapters(settings: Settings) -> None:
    backends = [backend for backend in settings.backends if backend != "litert"]
    few = write_adapter(settings.scratch / "few", "encoder.layer", 6, QUERY_VALUE)
    many = write_adapter(settings.scratch / "many", "encoder.layer", 6, ALL_LINEAR)
    decoder = write_adapter(settings.scratch / "decoder", "model.layers", 30, SMOLLM_QUERY_VALUE)
    cases: dict[str, dict[str, object]] = {
        "query and value": {"BENCH_ADAPTER": few},
        "all linear layers": {"BENCH_ADAPTER": many},
        "all merged": {"BENCH_ADAPTER": many, "BENCH_MERGE": 1},
    }
    print_heading("With an adapter / without", "case", "plain ms", "ratio")
    for backend in backends:
        if settings.match in MINILM.name:
            minilm_rows(settings, backend, cases)
        # OpenVINO does not take the int4 export.
        precisions = ("fp32", "int4") if backend == "onnxruntime" else ("fp32",)
        for precision in precisions if settings.match in "SmolLM2" else ():
            smollm_row(settings, backend, precision, decoder)
    columns = ("swap us", "merge and open ms", "thousandths", "memory / file")
    print_heading("Swapping and holding adapters on MiniLM-L6", "case", *columns)
    for backend in backends:
        for name, adapter in (
            (("query and value", few), ("all linear layers", many)) if settings.match in "swap" else ()
        ):
            swap_row(settings, backend, name, adapter)
