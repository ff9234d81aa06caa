"""What reaches a terminal: progress, and never a model's or a path's control characters."""

import contextlib
import json
import os
import pty
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, PATIENCE_SECONDS, assert_same

ERASE = "\r\x1b[K"
AWKWARD_NAME = "a\x1b[31m\r\n\t\x07\x7f\x9b\u202e%s%né"
AWKWARD_PATH = os.fsdecode(b"caf\xe9 \x1b[2J\n%s")


def compile_on_terminal(rabbet, **settings) -> tuple[str, dict]:
    """What a terminal on stderr is sent, and the report."""
    ours, theirs = pty.openpty()
    with rabbet.start("compile", models.linear(), "--json", stderr=theirs, **settings) as process:
        os.close(theirs)
        shown = b""
        # Linux ends a terminal's output with an error.
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        report, _ = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 0, shown
    return shown.decode(), json.loads(report)


@pytest.fixture
def slow_worker(rabbet) -> dict[str, str]:
    """An open starts it twice: to list the model's files, and to compile."""
    script = models.write("worker", f'#!/bin/sh\n/bin/sleep 0.8\nexec "{BUILD}/lib/rabbet/rabbet-worker" "$@"\n')
    script.chmod(0o755)
    return {"RABBET_WORKER": str(script.resolve())}


def test_a_slow_compile_shows_progress_after_a_second_and_erases_it(rabbet, slow_worker):
    shown, _ = compile_on_terminal(rabbet, env=slow_worker)
    seconds = [float(number) for number in re.findall(r"opening model\.onnx: \w+, ([\d.]+) s", shown)]
    assert seconds and min(seconds) >= 1
    assert shown.endswith(ERASE) and "\n" not in shown


def test_a_quick_compile_shows_nothing(rabbet):
    shown, report = compile_on_terminal(rabbet)
    assert shown == "" or report["runtime_load_ms"] + report["open_ms"] >= 1000


def test_progress_stays_out_of_a_pipe(rabbet, slow_worker):
    assert rabbet("compile", models.linear(), env=slow_worker).err == ""


def assert_is_text(printed: str) -> None:
    assert not [char for char in printed if char != "\n" and unicodedata.category(char) in ("Cc", "Cf")]


@pytest.mark.parametrize("line", [["inspect"], ["run", "--random"]])
def test_control_characters_in_names_are_escaped_in_tables_and_exact_in_json(rabbet, line):
    model = models.copies({AWKWARD_NAME: ("f4", [AWKWARD_NAME])})
    result = rabbet(*line, model)
    assert_is_text(result.out + result.err)
    assert r"a\x1b[31m\x0d\x0a\x09\x07\x7f\xc2\x9b\xe2\x80\xae%s%né_out" in result.out
    result = rabbet(*line, model, "--json")
    assert result.out.isascii() and result.json["outputs"][0]["name"] == f"{AWKWARD_NAME}_out"


def test_an_error_that_quotes_a_name_is_one_line_of_text(rabbet):
    message = rabbet.error("run", models.copies({AWKWARD_NAME: ("f4", [1])}))
    assert_is_text(message)
    assert message.count("\n") == 1


def test_a_name_that_is_not_utf8_is_refused_in_text(rabbet):
    model = models.copies({"name": ("f4", [1])})
    model.write_bytes(model.read_bytes().replace(b"name", b"n\xe4me"))
    assert r"'n\xe4me' is not UTF-8" in rabbet.error("inspect", model)


def test_a_producer_that_is_not_utf8_is_shown_as_text(rabbet):
    model = models.linear()
    model.write_bytes(model.read_bytes().replace(b"tests", b"t\xff\x1bts"))
    assert r"written by t\xff\x1bts" in rabbet("inspect", model).out
    assert rabbet.json("inspect", model)["producer"] == "t?\x1bts"


def test_paths_may_hold_any_bytes(rabbet, backend):
    folder = Path(AWKWARD_PATH)
    x = models.write(folder / "x.npy", models.X)
    model = models.linear_with_external_data().rename(folder / AWKWARD_PATH)
    Path("weights.data").rename(folder / "weights.data")
    places = ("--cache-dir", folder / "cache", "--output-dir", folder)
    result = rabbet("run", model, "--input", x, *places, "--backend", backend, "--verbose", "--json")
    assert_is_text(result.out + result.err)
    assert (result.json["cache"], result.json["outputs"][0]["file"]) == ("miss", "caf? \x1b[2J\n%s/y.npy")
    assert_same(np.load(folder / "y.npy"), models.Y)


def test_an_error_that_quotes_a_path_is_text(rabbet):
    assert r"cannot open 'caf\xe9 \x1b[2J %s'" in rabbet.error("run", AWKWARD_PATH)
