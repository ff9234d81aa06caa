"""Language models, against onnxruntime-genai and llama.cpp, and against the limits of the machine."""

import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import onnx

from . import llama
from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .hybrid_model import hybrid
from .models import pruned_smollm, smollm_repository
from .spine import library_of

DECODE_TURNS = 6
STEPS_A_TURN = 4
RESERVE = DECODE_TURNS * STEPS_A_TURN + 8


@dataclass(frozen=True)
class Case:
    name: str
    folder: Callable[[], Path]
    prompts: Sequence[int]
    # The checkpoint for llama.cpp, if it takes part.
    repository: str | None = None
    # Whether the weights are far larger than any cache, so that the machine's limits apply.
    is_large: bool = False


CASES = [
    Case("SmolLM2-135M", partial(pruned_smollm, "135M"), (256, 2048), smollm_repository("135M")),
    Case("SmolLM2-1.7B", partial(pruned_smollm, "1.7B"), (256,), smollm_repository("1.7B"), is_large=True),
    Case("hybrid Qwen3.5", hybrid, (256,)),
    Case("135M at level 0", partial(pruned_smollm, "135M", 0), (256,)),
]
Times = dict[str, list[float]]


def genai_decoder(folder: Path, threads: int, max_length: int) -> Subject:
    package = Path(str(distribution("onnxruntime-genai").locate_file("onnxruntime_genai")))
    runtime = library_of("onnxruntime")
    libraries = runtime, next(package.glob("libonnxruntime-genai.so*"))
    return Subject([BUILD / "bench/decode_genai", folder, threads, max_length, *libraries], {"ORT_LIB_PATH": runtime})


def rabbet_decoder(settings: Settings, folder: Path, threads: int, max_length: int) -> Subject:
    command = [BUILD / "bench/decode_rabbet", folder, threads, max_length]
    return Subject(command, {"RABBET_CACHE_DIR": settings.scratch / "cache"})


def compile_ahead(settings: Settings, folder: Path) -> Path:
    """Returns the file that holds the compiled weights."""
    cache = settings.scratch / "cache"
    subprocess.run([BUILD / "bin/rabbet", "cache", "purge", f"--cache-dir={cache}"], check=True, capture_output=True)
    with rabbet_decoder(settings, folder, 1, RESERVE):
        return next(cache.glob("**/weights.bin"))


def operations(folder: Path, tokens: int) -> int:
    """Those of a prompt's products, without the last layer's MLP and the head, which only the last token needs."""
    nodes = onnx.load(folder / "model.onnx", load_external_data=False).graph.node
    sizes = [{item.name: item.i for item in node.attribute} for node in nodes if node.op_type == "MatMulNBits"]
    return 2 * tokens * sum(size["K"] * size["N"] for size in sizes[:-4])


def measure(settings: Settings, case: Case, prompt: int, weights: Path) -> dict[tuple[str, int], Times]:
    """By phase and thread count: each subject's milliseconds at each turn, and the machine's rates."""
    results: dict[tuple[str, int], Times] = defaultdict(lambda: defaultdict(list))
    length = prompt + RESERVE
    for _ in range(settings.rounds):
        for threads in settings.threads:
            with ExitStack() as stack:
                subjects = {"rabbet": stack.enter_context(rabbet_decoder(settings, case.folder(), threads, length))}
                subjects["genai"] = stack.enter_context(genai_decoder(case.folder(), threads, length))
                for flags in ((), ("flash",)) if case.repository else ():
                    command = [llama.driver(), llama.gguf(str(case.repository)), threads, length, *flags]
                    subjects[" ".join(("llama", *flags))] = stack.enter_context(Subject(command))
                limits = stack.enter_context(Subject([BUILD / "bench/limits", weights, threads]))
                take_turns(list(subjects.values()), "prefill 8", 1)
                prefill = ("prefill", f"prefill {prompt}", "multiply", 1 if case.is_large or prompt > 256 else 4)
                for phase, line, limit, turns in prefill, ("decode", f"decode {STEPS_A_TURN}", "read", DECODE_TURNS):
                    for turn in range(turns):
                        for name, subject in list(subjects.items())[:: -1 if turn % 2 else 1]:
                            results[phase, threads][name].append(subject.ask(line)["ms"])
                            if name == "rabbet":
                                results[phase, threads]["limit"].append(limits.ask(limit)["rate"])
    return results


def speed(settings: Settings) -> None:
    columns = ("tokens a second", "genai / rabbet", "llama.cpp / rabbet", "% of the limit", "gain from threads")
    print_heading("Language models in int4", "case", "threads", *columns)
    for case in (case for case in CASES if settings.match in case.name):
        weights = compile_ahead(settings, case.folder())
        for prompt in case.prompts:
            results = measure(settings, case, prompt, weights)
            for phase, threads in sorted(results, key=lambda key: key[0], reverse=True):
                times = results[phase, threads]
                ours = times["rabbet"]
                is_prefill = phase == "prefill"
                best = min((times[name] for name in times if "llama" in name), key=statistics.median, default=None)
                work = operations(case.folder(), prompt) if is_prefill else weights.stat().st_size
                share = ratios((work / ms / 1e4 for ms in ours), times["limit"])
                print_row(
                    f"{case.name}, {'prefill' if is_prefill else 'decode after'} {prompt}",
                    threads,
                    median(((prompt if is_prefill else 1) * 1000 / ms for ms in ours), 0),
                    spread(ratios(times["genai"], ours)),
                    spread(ratios(best, ours)) if best else "",
                    spread(share, 0) if case.is_large else "",
                    spread(ratios(results[phase, 1]["rabbet"], ours)) if threads > 1 and 1 in settings.threads else "",
                )


def opens(settings: Settings) -> None:
    columns = ("warm open ms", "genai / rabbet", "peak MiB", "private MiB", "weights MiB")
    print_heading("Opening a language model, and its memory after a prompt", "case", *columns)
    for case in (case for case in CASES if settings.match in case.name and case.repository):
        weights = compile_ahead(settings, case.folder())
        starts: list[Callable[[Path, int, int], Subject]] = [genai_decoder, partial(rabbet_decoder, settings)]
        for prompt in (8, *case.prompts):
            times: list[list[float]] = [[], []]
            answers = []
            for turn in range(settings.rounds):
                for side, start in zip(times, starts, strict=True):
                    with start(case.folder(), max(settings.threads), prompt + RESERVE) as subject:
                        side.append(subject.greeting["open_ms"])
                        answers += [subject.ask(f"prefill {prompt}")] if turn == 0 else []
            memory = (" / ".join(f"{answer[key]:.0f}" for answer in answers) for key in ("peak_mb", "private_mb"))
            size = weights.stat().st_size >> 20
            print_row(f"{case.name}, {prompt} tokens", median(times[1]), spread(ratios(*times), 1), *memory, size)
