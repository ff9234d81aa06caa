"""Packages from PyPI, unedited, on ONNX Runtime and under `python -m rabbet`."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .harness import BUILD, Settings, median, print_heading, print_row, ratios, spread
from .models import FOLDER, cached, download

OPTIMUM = Path(sys.prefix, "optimum")


def minilm_folder() -> Path:
    files = "onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
    return [download("Xenova/all-MiniLM-L6-v2", file) for file in files][-1].parent


def whisper_folder() -> Path:
    files = (
        "onnx/encoder_model.onnx",
        "onnx/decoder_model_merged.onnx",
        "config.json",
        "vocab.json",
        "added_tokens.json",
    )
    folder = [download("Xenova/whisper-tiny", file) for file in files][-1].parent
    subprocess.run(
        ["espeak-ng", "-s", "130", "-w", folder / "speech.wav", "The weather is very nice today."], check=True
    )
    return folder


def gpt2_folder() -> Path:
    def export(target: Path) -> None:
        command = [sys.executable, "-m", "optimum.exporters.onnx", "-m", "distilbert/distilgpt2", str(target)]
        environment = {**os.environ, "PYTHONPATH": str(OPTIMUM)}
        subprocess.run([*command, "--task=text-generation-with-past"], env=environment, check=True, stdout=sys.stderr)

    return cached("distilgpt2", export)


# Each function of scripts/use_package.py, with what makes its folder.
USES: dict[str, Callable[[], Path]] = {
    "magika": lambda: FOLDER,
    "rapidocr": lambda: FOLDER,
    "fastembed": minilm_folder,
    "onnx_asr": whisper_folder,
    "forest": lambda: FOLDER,
    "text_pipeline": lambda: FOLDER,
    "optimum_encoder": minilm_folder,
    "optimum_decoder": gpt2_folder,
}


def use_on_both(name: str, cache: Path) -> list[dict[str, Any]]:
    """What the script reports on ONNX Runtime, and then on rabbet."""
    paths = [BUILD / "python", *([OPTIMUM] if name.startswith("optimum") else [])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), "RABBET_CACHE_DIR": str(cache)}
    script = ["bench/scripts/use_package.py", name, str(USES[name]())]
    printed = (
        subprocess.check_output([sys.executable, *flags, *script], env=environment) for flags in ([], ["-m", "rabbet"])
    )
    return [json.loads(text.splitlines()[-1]) for text in printed]


def compare(settings: Settings) -> None:
    columns = "runs on", "to the first result, ms", "vendor / rabbet", "a later run, ms", "vendor / rabbet"
    print_heading("Packages on ONNX Runtime and on rabbet", "use", *columns)
    for name in (name for name in USES if settings.match in name):
        # The first round fills the cache.
        theirs, ours = zip(
            *[use_on_both(name, settings.scratch / "cache") for _ in range(settings.rounds + 1)][1:], strict=True
        )
        cells = []
        for key in "start_ms", "run_ms":
            times = [[report[key] for report in reports] for reports in (theirs, ours)]
            cells += [" / ".join(median(each, 1 if key == "run_ms" else 0) for each in times), spread(ratios(*times))]
        print_row(name, ", ".join(ours[0]["paths"]), *cells)
