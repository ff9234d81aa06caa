"""The perplexity of a quantised language model, on rabbet's operators and on ONNX Runtime's."""

import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime

from .harness import BUILD, Settings, print_heading, print_row
from .models import smollm

WINDOW = 512
WINDOWS = 8


def surprise(logits: np.ndarray, ids: np.ndarray) -> float:
    """The mean of minus the logarithm of each next token's probability."""
    scores = logits[0, :-1].astype(np.float64)
    scores -= scores.max(axis=1, keepdims=True)
    return float(np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(scores)), ids[0, 1:]]))


def through_rabbet(settings: Settings, model: Path, inputs: dict[str, np.ndarray]) -> np.ndarray:
    for name, value in inputs.items():
        np.save(settings.scratch / f"{name}.npy", value)
    files = [f"--input={name}={settings.scratch}/{name}.npy" for name in inputs]
    folders = f"--output-dir={settings.scratch}", f"--cache-dir={settings.scratch}/cache"
    subprocess.run([str(BUILD / "bin/rabbet"), "run", str(model), *files, *folders], check=True, capture_output=True)
    return np.asarray(np.load(settings.scratch / "logits.npy"))


def compare(settings: Settings) -> None:
    import tokenizers

    model = smollm() / "model.onnx"
    text = "\n".join(" ".join(topics[name].split()) for name in sorted(topics))
    ids = np.array(tokenizers.Tokenizer.from_file(str(smollm() / "tokenizer.json")).encode(text).ids)
    vendor = onnxruntime.InferenceSession(model)
    past = {port.name: np.zeros((1, port.shape[1], 0, 64), "f4") for port in vendor.get_inputs() if "past" in port.name}
    surprises = []
    for window in ids[: WINDOW * WINDOWS].reshape(WINDOWS, 1, WINDOW):
        inputs = {"input_ids": window, "attention_mask": np.ones_like(window), **past}
        results = vendor.run(["logits"], inputs)[0], through_rabbet(settings, model, inputs)
        surprises.append([surprise(logits, window) for logits in results])
    theirs, ours = np.exp(np.mean(surprises, axis=0))
    print_heading("Perplexity on Python's language reference", "model", "ONNX Runtime", "rabbet", "difference")
    print_row("SmolLM2-135M", f"{theirs:.3f}", f"{ours:.3f}", f"{ours / theirs - 1:+.2%}")
