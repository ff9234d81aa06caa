"""bench on decoders, totals by type, and what tune shows of its timings."""

import json
import os
import pty
from pathlib import Path

import pytest
from cli import models
from cli.driver import USAGE, shared_folder


@pytest.mark.parametrize("model", ["decoders/qwen3-int4", "litertlm/tiny-sp-int8.litertlm"])
def test_a_decoder_is_timed_at_any_length_on_one_compile(rabbet, model):
    line = ("bench", shared_folder(model.split("/")[0]).parent / model, "--runs=2")
    report = rabbet.json(*line, "--prefill=20", "--decode=3")
    assert report["prefill_tokens_per_second"] > 0 < report["decode_tokens_per_second"] and report["runs"] == 2
    report = rabbet.json(*line, "--prefill=33")
    assert (report["cache"], report["decode_tokens_per_second"]) == ("hit", None)
    assert "come to 301 tokens" in rabbet.error(*line, "--prefill=300", "--decode=1")
    assert "take no --input" in rabbet.error(*line, "--decode=1", "--input=[1]", code=USAGE)
    assert "not a decoder" in rabbet.error("bench", models.linear(), "--decode=1")


def test_a_profile_has_totals_by_type(rabbet):
    report = rabbet.json("bench", shared_folder("decoders") / "qwen3-int4", "--decode=2", "--runs=1", "--profile")
    for total in report["operator_types"]:
        nodes = [node for node in report["operators"] if node["op"] == total["op"]]
        assert total["count"] == len(nodes) and total["ms"] == pytest.approx(sum(node["ms"] for node in nodes))
    assert (
        sum(total["count"] for total in report["operator_types"])
        == len(report["operators"])
        > len(report["operator_types"])
    )


def test_a_decoders_profile_is_of_one_timed_round(rabbet):
    line = ("bench", shared_folder("decoders") / "qwen3-int4", "--prefill=9", "--decode=5", "--runs=1", "--profile")
    report = rabbet.json(*line, "--trace=trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    durations = [event["dur"] / 1000 for event in events if event["cat"] == "operator"]
    # The first half is the round that warms up.
    assert sum(node["ms"] for node in report["operators"]) == pytest.approx(sum(durations[len(durations) // 2 :]))


def test_tune_shows_progress_on_a_terminal_and_each_spread(rabbet):
    ours, theirs = pty.openpty()
    line = ("tune", models.linear(), *models.X_INPUT, "--backend=onnxruntime", "--budget=0.2")
    with rabbet.start(*line, stderr=theirs) as process:
        assert b"QUARTILES" in process.communicate()[0]
    assert b"opening setting 1, on onnxruntime" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    result = rabbet(*line, "--json")
    chosen = result.json["chosen"]
    assert chosen["spread_ms"][0] <= chosen["run_ms"] <= chosen["spread_ms"][1] and "setting" not in result.err
