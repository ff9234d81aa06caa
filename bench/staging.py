"""The staging kernels against memcpy."""

import json
import subprocess
from collections.abc import Sequence

from .harness import BUILD, Settings, median, print_heading, print_row, ratios, spread

ACCOUNTING = """
Staging runs in turn with a memcpy of 16 MiB between the same buffers, timed by one thread's CPU clock. Speeds are
memcpy / rabbet, and count the bytes read plus the bytes written: 32 MiB for memcpy, 24 for a 16-bit type, 20 for an
8-bit one, and twice the tensor without its padding for a layout."""

# Each table's title, and what its two directions are called.
TABLES = {
    "convert": ("Converting 16 MiB of f32", "From f32", "To f32"),
    "layout": ("Changing the layout of up to 16 MiB", "As named", "Back"),
}


def cells(turns: Sequence[Sequence[float]]) -> tuple[str, str]:
    kernel, memcpy = zip(*turns, strict=True)
    return f"{median(memcpy)} / {median(kernel)}", spread([100 * ratio for ratio in ratios(kernel, memcpy)], 0)


def staging(settings: Settings) -> None:
    command = [str(BUILD / "bench" / "staging"), str(2 * settings.rounds), settings.match]
    rows = [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]
    print(ACCOUNTING)
    for table, (title, forwards, backwards) in TABLES.items():
        print_heading(title, "Case", "Variant", f"{forwards}, GB/s", "% of memcpy", f"{backwards}, GB/s", "% of memcpy")
        for row in rows:
            if row["table"] == table:
                print_row(row["name"], row["isa"], *cells(row["forwards"]), *cells(row["backwards"]))
