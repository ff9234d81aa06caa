"""The check of a compile: what it reports, when it steps down, and when it cannot tell."""

import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import ROOT
from cli.models import CODES, OUTLIER, ROUNDED_WEIGHTS, ROUNDING, rounded_product, rows
from onnx import parser
from tflite_writer import Graph, serialise


def save_text(text: str) -> str:
    onnx.save(parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> main {text}'), "model.onnx")
    return "model.onnx"


def outcome(rabbet, *line) -> tuple[str, str]:
    report = rabbet.json("compile", *line)
    return report["check"], report["check_detail"]


def test_a_sound_model_agrees_and_a_warm_open_remembers(rabbet, backend):
    for cache in "miss", "hit":
        result = rabbet("compile", models.linear(), "--backend", backend, "--json")
        assert (result.json["cache"], result.json["check"], result.json["optimized"]) == (cache, "agrees", True)
        assert result.err == ""


def test_litert_is_checked_too(rabbet):
    graph = Graph().tensor("x y", [1, 64]).ports("x", "y").constant("w", CODES.astype(np.float32))
    models.write("model.tflite", serialise(graph.node("FULLY_CONNECTED", "x w -", "y", "FullyConnected")))
    assert outcome(rabbet, "model.tflite") == ("agrees", "it agrees with the unoptimised model on generated inputs")


def test_an_entry_that_was_not_checked_does_not_serve_an_open_that_wants_the_check(rabbet):
    assert outcome(rabbet, models.linear(), "--no-check")[0] == "off"
    assert outcome(rabbet, "model.onnx")[0] == "agrees"


def test_a_form_that_differs_is_dropped_until_a_retry(rabbet):
    models.save(rounded_product(), rows("x"), rows("y"), ROUNDED_WEIGHTS)
    line = ("model.onnx", "--backend=onnxruntime", *ROUNDING, "--input", models.write("x.npy", OUTLIER))
    assert not np.allclose(rabbet.outputs(*line, "--no-check")["y"], OUTLIER @ CODES, atol=1)
    for flags, cache in ([], "miss"), ([], "hit"), (["--retry-compile"], "miss"):
        result = rabbet("run", *line, *flags, "--output-dir=out", "--json")
        np.testing.assert_allclose(np.load("out/y.npy"), OUTLIER @ CODES, atol=1e-3)
        assert (result.json["cache"], result.json["check"], result.json["optimized"]) == (cache, "agrees", True)
        assert "its output 'y' differs" in result.err and "basic optimisations" in result.json["check_detail"]


def test_a_run_that_fails_only_when_optimised_steps_down(rabbet):
    """The optimiser takes an Expand from 1 to 0 for one that does nothing."""
    model = save_text("""(float[2, 1, 3] x) => (float[0, 1, 3] y) <int64[3] a = {2, 0, 3}, int64[3] b = {0, 1, 3}>
        { u = Neg (x) t = Expand (u, a) y = Reshape <allowzero = 1> (t, b) }""")
    check, detail = outcome(rabbet, model, "--backend=onnxruntime")
    assert check == "agrees" and "it fails to run" in detail
    assert rabbet.outputs(model, "--backend=onnxruntime", "--random")["y"].shape == (0, 1, 3)


@pytest.mark.parametrize("name", ["genai-llama", "optimum-llama"])
def test_a_decoder_gets_a_second_step(rabbet, name):
    (path,) = (ROOT / "tests/decoders" / name).rglob("model.onnx")
    check, detail = outcome(rabbet, path)
    assert check == "agrees" and "for two steps" in detail and "dropped" not in detail


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("(float[4] x) => (float[4] y) { y = RandomUniformLike (x) }", [], "draws random numbers"),
        ("(float[n] x) => (float[13] y) <int64[1] s = {13}> { y = Reshape (x, s) }", [], "no input runs"),
        ("(float[4] x) => (float[4] y) { z = Sub (x, x) y = Div (z, z) }", [], "gives NaN"),
        ("(float[4] x) => (float[4] y) { y = Neg (x) }", ["--sandbox=off"], "without a worker"),
    ],
    ids=["random", "no input runs", "NaN", "no sandbox"],
)
def test_what_cannot_be_checked_opens_with_the_reason(rabbet, text, flags, words):
    result = rabbet("compile", save_text(text), *flags, "--json")
    assert (result.json["check"], result.json["optimized"], result.err) == ("unchecked", True, "")
    assert words in result.json["check_detail"]


def test_a_crash_of_the_reference_costs_no_compile(rabbet):
    """A step of zero, which generated inputs have, makes OpenVINO divide by it."""
    model = save_text("(int32 a, int32 b, int32 c) => (int32[n] y) { s = Sub (c, c) y = Range (a, b, s) }")
    assert outcome(rabbet, model, "--backend=openvino")[0] == "unchecked"
    assert rabbet.json("compile", model, "--backend=openvino")["cache"] == "hit"
