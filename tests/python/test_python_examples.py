"""The examples, on the real models."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from cli.driver import ROOT, only_in_full, output_of
from helpers import benchmark_model

from adapter import peft_folder

pytestmark = only_in_full
QUESTIONS = "My name is Quentin. What is the capital of France?\n", "What is my name?\n"


def chat(*lines: str) -> tuple[str, list[int]]:
    """The replies, and the tokens that the state kept for each."""
    command = [sys.executable, ROOT / "examples/chat.py", benchmark_model("smollm('fp32')"), "--adapter=noise"]
    result = subprocess.run([*command, "--most-tokens=16"], input="".join(lines), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout, [int(count) for count in re.findall(r"(\d+) tokens kept", result.stderr)]


def test_chat_keeps_its_state_over_turns_and_switches_adapters():
    peft_folder.save(peft_folder.product("model.layers.3.self_attn.v_proj", 576, 192)[0], "noise")
    replies, kept = chat(*QUESTIONS)
    assert re.search("Paris.*\n.*Quentin", replies, re.S), replies
    assert kept[0] == 0
    assert kept[1] > 40
    assert chat(QUESTIONS[0], "/adapter noise\n", "/adapter\n", QUESTIONS[1]) == (replies, [0, 0])
    assert "Paris" not in chat("/adapter noise\n", QUESTIONS[0])[0]


def test_ray_workers_embed_every_line_and_compile_nothing(monkeypatch):
    import pyarrow.parquet

    monkeypatch.setenv("RABBET_CACHE_DIR", str(Path("cache").resolve()))
    files = [
        benchmark_model(f"download('Xenova/all-MiniLM-L6-v2', '{name}')")
        for name in ("onnx/model.onnx", "tokenizer.json")
    ]
    lines = [
        "A cat sleeps on the sofa.",
        "The kitten is napping on a couch.",
        *(f"Invoice {i} is due." for i in range(98)),
    ]
    Path("lines.txt").write_text("\n".join(lines))
    output_of(sys.executable, ROOT / "examples/embed_on_ray.py", files[0], "lines.txt", "out")
    rows = pyarrow.parquet.read_table("out").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(lines)
    assert {row["cache"] for row in rows} == {"hit"}
    assert len(list(Path("cache").rglob("model.onnx"))) == 1
    embeddings = {row["text"]: np.array(row["embedding"]) for row in rows}
    cat, kitten, invoice = (embeddings[line] for line in lines[:3])
    assert cat @ kitten > 0.6 > 0.2 > cat @ invoice
