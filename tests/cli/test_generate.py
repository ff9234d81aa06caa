"""rabbet generate, rabbet tokenize, --text, and folders in place of files."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, PATIENCE_SECONDS, ROOT, USAGE, shared_folder
from onnx.helper import make_node

WORDS = ROOT / "examples/models"


@pytest.fixture
def qwen():
    return shared_folder("decoders") / "qwen3-int4"


def test_a_reply_is_streamed_without_control_characters_and_reported_with_them(rabbet, qwen):
    recorded = json.loads((qwen / "expected.json").read_text())
    system, user = (message["content"] for message in recorded["messages"])
    line = ("generate", qwen, "--max-tokens=24", "--system", system)
    report = rabbet.json(*line, "--prompt", user)
    assert (report["text"], report["tokens"]) == (recorded["greedy_text"], recorded["greedy_ids"])
    assert (report["prompt_tokens"], report["finish_reason"]) == (recorded["prompt_ids"], "max_tokens")
    assert report["prefill_ms"] > 0 < report["decode_ms"] and report["check"] == "agrees"
    result = rabbet(*line, "--prompt-file", models.write("prompt.txt", f"\ufeff{user}\r\n"))
    assert "\x1b" in report["text"] and "\x1b" not in result.out and "ule the\\x1bR" in result.out
    assert "tokens a second" in result.err


def test_a_prompt_cache_is_made_once_and_never_takes_another_files_place(rabbet, qwen):
    line = ("generate", qwen, "--max-tokens=4", "--system", "The long rules. " * 5, "--prompt=Who?")
    expected = rabbet.json(*line)["tokens"]
    for _ in "made", "used":
        report = rabbet.json(*line, "--prompt-cache=rules")
        assert report["tokens"] == expected and report["reused_tokens"] > 30
    other = (*line[:4], "Other rules. " * 8, *line[5:], "--prompt-cache=rules")
    before = Path("rules").read_bytes()
    assert rabbet.json(*other)["reused_tokens"] > 30 and Path("rules").read_bytes() != before
    assert "not the saved state" in rabbet.error(*line, "--prompt-cache", models.write("notes.txt", "mine"))


def test_raw_text_may_have_control_tokens_and_a_message_may_not(rabbet, qwen):
    start = rabbet.json("tokenize", qwen, "--prompt=<|im_start|>")["tokens"]
    line = ("generate", qwen, "--max-tokens=1", "--prompt=<|im_start|>")
    assert rabbet.json(*line, "--raw")["prompt_tokens"] == start
    assert rabbet.json(*line)["prompt_tokens"].count(start[0]) == 2


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        assert select.select([descriptor], [], [], PATIENCE_SECONDS)[0], seen
        seen += os.read(descriptor, 4096)
    return seen


def test_on_a_terminal_it_chats_and_ctrl_c_ends_only_the_reply(rabbet):
    """The model never ends a reply by itself."""
    nodes = [make_node("Gather", ["table", "input_ids"], ["logits"]), make_node("Neg", ["state"], ["new_state"])]
    inputs = [models.port("input_ids", "i8", [1, "n"]), models.port("state", "f4", [1])]
    outputs = [models.port("logits", "f4", [1, "n", 18]), models.port("new_state", "f4", [1])]
    models.save(nodes, inputs, outputs, [models.numpy_helper.from_array(np.eye(18, dtype="f4")[[4] * 18], "table")])
    shutil.copy(WORDS / "tokenizer.json", ".")
    models.write("chat_template.jinja", "{{ messages[-1].content }}")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [rabbet.program, "generate", "."], stdin=theirs, stdout=theirs, stderr=theirs, env=rabbet.environment
    ) as process:
        try:
            read_until(ours, b"> ")
            for _ in range(2):
                os.write(ours, b"the sofa\n")
                read_until(ours, b"cat cat")
                process.send_signal(signal.SIGINT)
                assert b"tokens a second" in read_until(ours, b"> ")
            os.write(ours, b"\x04")
            assert process.wait(PATIENCE_SECONDS) == 0
        finally:
            process.kill()


def test_the_c_example_chats_in_few_lines(rabbet, qwen):
    assert len((ROOT / "examples/chat.c").read_text().splitlines()) < 30
    expected = rabbet.json("generate", qwen, "--prompt=Hello")["text"]
    result = subprocess.run(
        [BUILD / "examples/chat", qwen], input=b"Hello\n", env=rabbet.environment, capture_output=True
    )
    assert (result.returncode, result.stdout.decode()) == (0, expected + "\n")


def test_text_fills_an_encoders_inputs_and_pads_a_batch(rabbet):
    path = models.copies(dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ("i4", ["b", "n"])))
    Path("hub/onnx").mkdir(parents=True)
    path.rename("hub/onnx/model.onnx")
    shutil.copy(WORDS / "tokenizer.json", "hub")
    for model in "hub", "hub/onnx/model.onnx":
        found = {name: value.tolist() for name, value in rabbet.outputs(model, "--text=The cat", "--text=a").items()}
        assert found["input_ids_out"] == [[0, 3, 4, 1], [0, 9, 1, 0]] and found["token_type_ids_out"] == [[0] * 4] * 2
        assert found["attention_mask_out"] == [[1, 1, 1, 1], [1, 1, 1, 0]]
    assert rabbet.json("verify", "hub", "--text=the sofa")["generated"] is False
    assert rabbet.json("inspect", "hub")["inputs"][0]["name"] == "input_ids"
    shutil.copy("hub/onnx/model.onnx", "hub/onnx/model_q4.onnx")
    assert "2 models, so name one of them: onnx/model.onnx, onnx/model_q4.onnx" in rabbet.error("run", "hub")


def test_mistakes_are_explained(rabbet, qwen):
    assert "not valid UTF-8 at byte 1" in rabbet.error(
        "tokenize", qwen, "--prompt-file", models.write("bad.txt", b"a\xff")
    )
    assert "message 1 has no role" in rabbet.error("tokenize", qwen, "--messages", models.write("m.json", "[{}]"))
    assert "double quotes" in rabbet.error("tokenize", qwen, "--prompt=a", "--template-var=name=Bob")
    assert "takes only a prompt" in rabbet.error("generate", qwen, "--raw", "--system=a", code=USAGE)
    assert "from 0 to 1" in rabbet.error("generate", qwen, "--top-p=90", code=USAGE)
    assert "not a decoder with a cache" in rabbet.error("generate", WORDS, "--prompt=a")
    assert "has 60 tokens, and the model takes 9" in rabbet.error(
        "generate", qwen, "--raw", "--max-length=9", "--prompt", "1" * 60
    )
