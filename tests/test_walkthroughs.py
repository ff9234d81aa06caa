"""Each walk-through of the manual runs as it is written, on small models of the same kind."""

import re
import shutil
import sys
from pathlib import Path

from adapter.peft_folder import product, save
from cli import models
from cli.driver import BUILD, ROOT, output_of, shared_folder
from onnx import helper
from PIL import Image
from test_manual import blocks, needs_plain_build, save_doubling

pytestmark = needs_plain_build


def follow(rabbet, title: str) -> str:
    """Runs the section's blocks in order, and returns all that they print."""
    section = (ROOT / "docs/walkthroughs.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    paths = {"PATH": f"{BUILD}/bin:{rabbet.environment['PATH']}", "PYTHONPATH": str(BUILD / "python")}
    runners = {"sh": ("bash", "-ec"), "python": (sys.executable, "-c")}
    found = re.findall(r"```(\w+)\n(.*?)```", section, re.S)
    assert found
    return "".join(output_of(*runners[language], code, env=rabbet.environment | paths) for language, code in found)


def put_minilm() -> None:
    Path("minilm/onnx").mkdir(parents=True)
    shutil.copy(ROOT / "examples/models/word_overlap.onnx", "minilm/onnx/model.onnx")
    shutil.copy(ROOT / "examples/models/tokenizer.json", "minilm")


def test_chat_with_an_adapter(rabbet):
    Path("smollm2").symlink_to(shared_folder("decoders") / "qwen3-int4")
    save(product("model.layers.0.self_attn.v_proj", 128, 256)[0], "pirate")
    printed = follow(rabbet, "Chat with an adapter")
    line = ("generate", "smollm2", "--prompt=Why is the sky blue?", "--max-tokens=40")
    assert "matched" in printed and rabbet(*line, "--lora=pirate").out in printed and rabbet(*line).out not in printed


def test_embed_sentences(rabbet):
    """The walk-through has its own assertion."""
    put_minilm()
    follow(rabbet, "Embed sentences")


def test_classify_a_photo(rabbet):
    nodes = [helper.make_node("Einsum", ["x"], ["y"], equation="nchw->nc")]
    models.save(nodes, [models.port("x", "f4", [1, 3, 8, 8])], [models.port("y", "f4", [1, 3])], path="resnet.onnx")
    Path("labels.txt").write_text("poppy\nfern\nsky\n")
    Path("photos").mkdir()
    for name, colour in ("a", "blue"), ("b", "red"):
        Image.new("RGB", (32, 24), colour).save(f"photos/{name}.jpg")
    assert re.findall(r"LABEL\n.* (\w+)\n", follow(rabbet, "Classify a photo")) == ["sky", "poppy"]


def test_check_a_quantised_model(rabbet):
    put_minilm()
    assert "agrees" in follow(rabbet, "Check a quantised model")


def test_ship_a_folder(rabbet):
    """The real ./dev would configure the checkout's own build again, so this one goes straight to its last step."""
    models.write("dev", f'#!/bin/sh\nexec "{ROOT}/tools/dist.sh" "{BUILD}" "$PWD/$2"\n').chmod(0o700)
    models.write("app.c", blocks("c")[0])
    save_doubling("model.onnx", [1, 3])
    assert follow(rabbet, "Ship a folder").splitlines()[-1] == "2 4 6"
    assert len(list(Path("out/cache/entries").iterdir())) == 1
    shutil.rmtree("out")
