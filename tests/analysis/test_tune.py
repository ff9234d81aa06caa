"""rabbet tune: what is tried, what is stored, and how long it holds."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from cli import models
from cli.driver import DISAGREE
from cli.models import X_INPUT, X, Y, write

QUICK = ("--budget", 0.2)


@pytest.fixture
def misoptimised(rabbet):
    """The default gets it wrong, so any stored choice is another."""
    return models.misoptimised()


def test_every_kind_of_setting_is_tried_and_each_loss_has_its_reason(rabbet):
    line = ("tune", models.linear(), *X_INPUT, "--backend", "onnxruntime", "--allow-lower-precision", "--budget", 600)
    report = rabbet.json(*line)
    tried = report["candidates"]
    assert {row["precision"] for row in tried} == {"f32", "f16", "bf16"}
    assert {row["optimize"] for row in tried} == {False, True} and 1 in {row["threads"] for row in tried}
    assert any(row["shapes"] == {"x": [2, 3]} for row in tried) and any(row["options"] for row in tried)
    assert [row for row in tried if not row["reason"]] == [report["chosen"]]
    assert report["stored"] and report["chosen"]["shapes"] == {} and report["chosen"]["run_ms"] > 0


def test_the_choice_holds_for_these_bytes_and_options(rabbet, misoptimised):
    rabbet("verify", *misoptimised, codes=[DISAGREE])
    first = rabbet.json("tune", *misoptimised, *QUICK)["candidates"][0]
    assert first["default"] and not first["agrees"] and "DIFFERS" in first["reason"]
    shutil.rmtree(rabbet.cache / "entries")
    assert rabbet.json("verify", shutil.copy("model.onnx", "moved.onnx"), *misoptimised[1:])["tuned"]
    rabbet("verify", *misoptimised, "--backend", "onnxruntime", codes=[DISAGREE])
    with open("model.onnx", "ab") as file:
        file.write(b"\x32\x01a")  # A doc string.
    assert not rabbet.json("run", *misoptimised)["tuned"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda record: record["machine"].update(cores=1000), "the machine has changed"),
        (lambda record: [runtime.update(build="older") for runtime in record["runtimes"]], "a runtime has changed"),
        (lambda record: record["runtimes"][-1].update(size=1), "a runtime has changed"),
        (lambda record: record.update(version=2), "later release"),
        (lambda record: record["choice"].pop("backend"), "damaged"),
    ],
)
def test_a_stale_choice_is_dropped_with_a_warning(rabbet, change, words):
    rabbet("tune", models.linear(), *X_INPUT, *QUICK)
    assert rabbet.json("run", "model.onnx", *X_INPUT)["tuned"]
    [path] = rabbet.cache.glob("tuned/*")
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))
    result = rabbet("run", "model.onnx", *X_INPUT, "--json")
    assert not result.json["tuned"] and words in result.err


def test_a_named_precision_is_not_lowered_by_a_choice(rabbet):
    rabbet("tune", models.linear(), *X_INPUT, *QUICK)
    assert rabbet.json("run", "model.onnx", *X_INPUT, "--precision", "f32")["tuned"]
    [path] = rabbet.cache.glob("tuned/*")
    record = json.loads(path.read_text())
    record["choice"] |= {"backend": "openvino", "precision": "bf16", "options": {}}
    path.write_text(json.dumps(record))
    for command in ("run", "verify"):
        assert rabbet.json(command, "model.onnx", *X_INPUT)["tuned"]
        assert not rabbet.json(command, "model.onnx", *X_INPUT, "--precision", "f32")["tuned"]


def test_a_choice_that_cannot_be_stored_is_an_error_unless_the_cache_is_off(rabbet):
    line = ("tune", models.linear(), *X_INPUT, *QUICK)
    assert "chosen, but that cannot be stored" in rabbet.error(*line, "--cache-dir", write("file", "") / "cache")
    assert not rabbet.json(*line, "--no-cache")["stored"]


def test_a_choice_from_generated_inputs_is_stored_only_on_request(rabbet):
    assert not rabbet.json("tune", models.linear(), *QUICK)["stored"] and not list(rabbet.cache.glob("tuned/*"))
    assert rabbet.json("tune", "model.onnx", *QUICK, "--store")["stored"]


def test_nothing_is_stored_when_nothing_agrees(rabbet):
    write("data/x.npy", X)
    write("data/y.npy", Y + 1)
    report = rabbet.json("tune", models.linear(), "--data", "data", *QUICK, codes=[DISAGREE])
    assert (report["chosen"], report["stored"]) == (None, False) and not list(rabbet.cache.glob("tuned/*"))


def test_startup_counts_the_open(rabbet):
    chosen = rabbet.json("tune", models.linear(), *X_INPUT, *QUICK, "--goal", "startup")["chosen"]
    assert chosen["run_ms"] is None and chosen["startup_ms"] > 1


def test_an_output_that_nothing_is_expected_of_is_held_to_the_reference(rabbet, misoptimised):
    model = onnx.load("model.onnx")
    model.graph.node.append(onnx.helper.make_node("Neg", ["x"], ["negated"]))
    model.graph.output.extend(models.rows("negated"))
    onnx.save(model, "model.onnx")
    Path("data/y.npy").unlink()
    write("data/negated.npy", -models.OUTLIER)
    report = rabbet.json("tune", *misoptimised, "--backend", "onnxruntime", *QUICK)
    assert not report["candidates"][0]["agrees"] and not report["chosen"]["optimize"]


def test_a_precision_that_opens_can_be_tuned(rabbet):
    """A CPU that lacks it computes in f32."""
    assert rabbet.json("tune", models.linear(), *X_INPUT, "--backend", "openvino", "--precision", "f16", *QUICK)[
        "stored"
    ]
