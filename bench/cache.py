"""What the number of entries in the cache costs an open."""

import hashlib
import shutil
from pathlib import Path

from .harness import Settings, median, print_heading, print_row, ratios, spread
from .models import ONE_NODE
from .spine import through_rabbet

COUNTS = (10, 10_000)
PAIRS_PER_ROUND = 20


def open_ms(settings: Settings, backend: str, cache: Path) -> float:
    with through_rabbet(settings, backend, ONE_NODE[0], 1, {"RABBET_CACHE_DIR": cache}) as subject:
        return float(subject.greeting["open_ms"])


def fill(settings: Settings, backend: str, count: int) -> Path:
    """One real entry, and copies of it and of its notes under other names. Compiling them all is too slow."""
    cache = settings.scratch / f"cache-{backend}-{count}"
    open_ms(settings, backend, cache)
    (entry,) = (cache / "entries").iterdir()
    notes = list((cache / "notes").iterdir())
    for number in range(1, count):
        key = hashlib.sha256(str(number).encode()).hexdigest()
        shutil.copytree(entry, entry.with_name(key))
        for note in notes:
            shutil.copy(note, note.with_name(f"{note.name.split('-')[0]}-{key}{note.suffix}"))
    return cache


def paired_opens(settings: Settings, backend: str, caches: list[Path], pairs: int, cold: bool) -> list[list[float]]:
    """The order flips at every pair, so that a drift favours nobody."""
    times: list[list[float]] = [[], []]
    for pair in range(pairs):
        for side in (0, 1)[:: -1 if pair % 2 else 1]:
            if cold:
                shutil.rmtree(max((caches[side] / "entries").iterdir(), key=lambda entry: entry.stat().st_mtime_ns))
            times[side].append(open_ms(settings, backend, caches[side]))
    return times


def sizes(settings: Settings) -> None:
    print_heading("Opening a one-node model in a large cache", "case", "10 entries, ms", "10,000", "ratio")
    for backend in (backend for backend in settings.backends if backend != "litert"):
        caches = [fill(settings, backend, count) for count in COUNTS]
        for name, pairs in (("warm", PAIRS_PER_ROUND * settings.rounds), ("cold", 2 * settings.rounds)):
            few, many = paired_opens(settings, backend, caches, pairs, cold=name == "cold")
            print_row(f"{backend}, {name}", median(few, 2), median(many, 2), spread(ratios(many, few)))
        for cache in caches:
            shutil.rmtree(cache)
