"""Streaming a model with state, against ONNX Runtime called directly."""

from .harness import Settings, median, print_heading, print_row, ratios, spread, take_turns
from .models import SILERO
from .spine import check_agreement, direct, through_rabbet

FRAMES_AN_HOUR = 3600 * 16000 // 512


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
