"""The Gated DeltaNet kernel against ONNX Runtime's LinearAttention, and against the core's FMA peak."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from .harness import BUILD, Settings, Subject, median, print_heading, print_row, ratios, spread, take_turns
from .spine import library_of

HEADS = 16
HEAD_SIZE = 128
FMA_PER_TOKEN = 3 * HEADS * HEAD_SIZE**2
DECAYS = ("head", "channel")
VENDOR = "onnxruntime"
# A state is 1 MiB.
STATES_BEYOND_CACHE = 192
TOLERANCE = 1e-5
TURNS = 2

ACCOUNTING = f"""
Gated DeltaNet has {HEADS} heads of {HEAD_SIZE}. Both sides are called from C on pinned threads, with the state in place
and the output preallocated. They take turns, and a turn counts its fastest sample, by the CPU clock of a lone thread
and otherwise by the wall clock. A token counts as three FMAs for each element of the state, against one core's peak in
the same turn, times the threads. For a state in DRAM, calls go round {STATES_BEYOND_CACHE} MiB of states. The floor
only negates the state in place, which no step can beat."""


@dataclass(frozen=True)
class Case:
    tokens: int
    decay: str = "head"
    threads: int = 1
    states: int = 1
    # VENDOR, "rabbet" for the public function, "floor", or a variant's name.
    subject: str = "rabbet"


@dataclass
class Timings:
    call_us: list[float] = field(default_factory=list)
    peak_gflops: list[float] = field(default_factory=list)
    percent_of_peak: list[float] = field(default_factory=list)


def model_path(settings: Settings) -> Path:
    return settings.scratch / "linear_attention.onnx"


def write_model(path: Path) -> None:
    inputs, outputs = ["query", "key", "value", "state", "decay", "beta"], ["output", "new_state"]
    node = helper.make_node(
        "LinearAttention",
        inputs,
        outputs,
        domain="com.microsoft",
        q_num_heads=HEADS,
        kv_num_heads=HEADS,
        update_rule="gated_delta",
    )
    tensors = {name: helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs + outputs}
    graph = helper.make_graph([node], "gdn", [tensors[name] for name in inputs], [tensors[name] for name in outputs])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def start(settings: Settings, case: Case) -> Subject:
    command = [BUILD / "bench/gdn", case.tokens, case.decay, case.states, case.threads, case.subject]
    if case.subject == VENDOR:
        command += [library_of(VENDOR), model_path(settings)]
    return Subject(command, {"ORT_DISABLE_TELEMETRY": 1})


def measure(settings: Settings, cases: Sequence[Case]) -> dict[Case, Timings]:
    """Each round has new processes, since a process keeps its luck with memory."""
    timings = {case: Timings() for case in cases}
    samples_and_calls = "6 16" if cases[0].tokens == 1 else "4 1"
    for _ in range(settings.rounds):
        with ExitStack() as stack:
            subjects = [stack.enter_context(start(settings, case)) for case in cases]
            answers = take_turns(subjects, samples_and_calls, TURNS)
        for case, turns in zip(cases, answers, strict=True):
            for turn in turns:
                call_us, peak = turn["call_us"], turn["peak_fma_per_us"] * case.threads
                timings[case].call_us.append(call_us)
                timings[case].peak_gflops.append(2 * peak / 1000)
                timings[case].percent_of_peak.append(100 * case.tokens * FMA_PER_TOKEN / call_us / peak)
    return timings


def speedup(slow: Timings, fast: Timings) -> str:
    return spread(ratios(slow.call_us, fast.call_us))


def check_agreement(settings: Settings) -> None:
    """The vendor's agreement is also the independent check of the reference."""
    print_heading("Error against the float64 reference, over the largest value", "Case", "vendor", "rabbet")
    for tokens, decay in itertools.product((1, 64), DECAYS):
        errors = []
        for name in (VENDOR, "rabbet"):
            with start(settings, Case(tokens, decay, subject=name)) as subject:
                errors.append(subject.ask("check")["error"])
        print_row(f"tokens: {tokens}, decay per {decay}", *(f"{error:.1e}" for error in errors))
        if max(errors) > TOLERANCE:
            raise SystemExit(f"an error is above {TOLERANCE}")


def contests(settings: Settings, base: Case, subjects: Sequence[str]) -> Iterator[tuple[str, list[Timings], Timings]]:
    """For each decay and thread count: a label, each subject's timings, and the last subject's on the first count."""
    for decay in DECAYS:
        rows = {
            threads: [replace(base, decay=decay, threads=threads, subject=name) for name in subjects]
            for threads in settings.threads
        }
        timings = measure(settings, list(itertools.chain(*rows.values())))
        first = timings[rows[settings.threads[0]][-1]]
        for threads, cases in rows.items():
            yield f"decay per {decay}, threads: {threads}", [timings[case] for case in cases], first


def pair(vendor: Timings, rabbet: Timings) -> tuple[str, str]:
    return f"{median(vendor.call_us)} / {median(rabbet.call_us)}", speedup(vendor, rabbet)


def many_tokens(settings: Settings) -> None:
    print_heading("512 tokens", "Case", "µs", "vendor / rabbet", "% of peak", "gain from threads")
    for label, (vendor, rabbet), first in contests(settings, Case(512), (VENDOR, "rabbet")):
        gain = "" if rabbet is first else speedup(first, rabbet)
        print_row(label, *pair(vendor, rabbet), spread(rabbet.percent_of_peak, 0), gain)


def one_token(settings: Settings, place: str, states: int) -> None:
    print_heading(f"One token, state in {place}", "Case", "µs", "vendor / rabbet", "floor µs", "vendor / floor")
    for label, (vendor, floor, rabbet), _ in contests(settings, Case(1, states=states), (VENDOR, "floor", "rabbet")):
        print_row(label, *pair(vendor, rabbet), median(floor.call_us), speedup(vendor, floor))


def variants(settings: Settings) -> None:
    with start(settings, Case(1)) as subject:
        names = subject.greeting["variants"]
    columns = ("1 token, µs", "512 tokens, µs", "peak GFLOP/s", "% of peak")
    print_heading("Each variant against its own peak, one thread", "Case", *columns)
    for name in names:
        steps, chunks = (
            measure(settings, [Case(tokens, decay, subject=name) for decay in DECAYS]).values() for tokens in (1, 512)
        )
        for decay, step, chunk in zip(DECAYS, steps, chunks, strict=True):
            times = spread(step.call_us, 1), spread(chunk.call_us, 0)
            print_row(f"{name}, decay per {decay}", *times, median(chunk.peak_gflops), spread(chunk.percent_of_peak, 0))


def growth(settings: Settings) -> None:
    """The shortest sequence may fit in the last cache, so the middle one tells that apart from growth."""
    columns = ("512 tokens, µs", "2,560", "5,120", "5,120 / 512", "5,120 / 2,560")
    print_heading("Longer sequences, one thread", "Case", *columns)
    for decay in DECAYS:
        short, middle, long = measure(settings, [Case(tokens, decay) for tokens in (512, 2560, 5120)]).values()
        times = (median(timings.call_us, 0) for timings in (short, middle, long))
        print_row(f"decay per {decay}", *times, speedup(long, short), speedup(long, middle))


def gdn(settings: Settings) -> None:
    write_model(model_path(settings))
    print(ACCOUNTING)
    check_agreement(settings)
    many_tokens(settings)
    one_token(settings, "cache", 1)
    one_token(settings, "DRAM", STATES_BEYOND_CACHE)
    variants(settings)
    growth(settings)
