"""Writes adapters as PEFT saves them."""

import json
import struct
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(0)


def normal(*shape) -> np.ndarray:
    return (RANDOM.normal(size=shape) / 2).astype(np.float32)


def product(path: str, inputs: int, outputs: int, rank: int = 2) -> tuple[dict, np.ndarray]:
    """A module's tensors, and what they add to a weight of [inputs, outputs] with an alpha of twice the rank."""
    a, b = normal(rank, inputs), normal(outputs, rank)
    return {f"{path}.lora_A.weight": a, f"{path}.lora_B.weight": b}, 2 * (b @ a).T


def save(tensors: dict[str, np.ndarray], folder="adapter", rank: int | None = 2, **config) -> Path:
    """Without a rank, there is no config."""
    header, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.nbytes]
        header[f"base_model.model.{name}"] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += values.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    if rank:
        settings = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, **config}
        (folder / "adapter_config.json").write_text(json.dumps(settings))
    return folder
