"""A cut file is always an error that says so. A file with changed bytes may be read, but never crashes the command."""

import random
from collections.abc import Iterator

import pytest
from cli import models
from cli.driver import ERROR
from cli.models import write
from tflite_models import cached_sum, reshape
from tflite_writer import Graph, Type, serialise


def cuts(content: bytes, count: int) -> Iterator[bytes]:
    """From the first byte to the last, evenly."""
    for size in sorted({1 + i * (len(content) - 2) // (count - 1) for i in range(count)}):
        yield content[:size]


def mutations(content: bytes, count: int) -> Iterator[bytes]:
    rng = random.Random(0)
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(changed))
            changed[at : at + rng.choice([0, 1, 1, 1, 1, 2])] = [rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])]
        yield bytes(changed)


def count_errors(results) -> int:
    errors = [result.err for result in results if result.code == ERROR]
    assert all("rabbet: error: " in message for message in errors)
    return len(errors)


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_a_cut_model_is_said_to_be_cut(rabbet, model_format):
    model = models.convert(models.linear(), model_format)
    # What follows the last tag, or the last string, is only padding.
    for content in cuts(model.read_bytes().rstrip(b"\n\0"), 120):
        assert "cut short" in rabbet.error("inspect", write(model, content)), len(content)


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_a_cut_model_reaches_no_runtime(rabbet, model_format):
    model = models.convert(models.linear(), model_format)
    for content in cuts(model.read_bytes()[:-8], 5):
        assert "cut short" in rabbet.error("run", write(model, content), "--random"), len(content)


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_a_changed_model_is_described_or_refused(rabbet, model_format):
    model = models.convert(models.linear(), model_format)
    changed = mutations(model.read_bytes(), 100)
    assert count_errors(rabbet("inspect", write(model, content), codes=[0, ERROR]) for content in changed) > 10


def test_a_changed_model_is_compiled_or_refused(rabbet, backend):
    model = models.linear()
    line = ("compile", "--backend", backend)
    changed = mutations(model.read_bytes(), 15)
    assert count_errors(rabbet(*line, write(model, content), codes=[0, ERROR]) for content in changed) > 2


@pytest.mark.parametrize("name", ["x.npy", "x.pb"])
def test_a_cut_tensor_is_said_to_be_cut(rabbet, name):
    model = models.linear()
    for content in cuts(write(name, models.X).read_bytes(), 20):
        assert "cut short" in rabbet.error("run", model, "--input", write(name, content)), len(content)


@pytest.mark.parametrize("name", ["x.npy", "x.pb", "x.txt"])
def test_a_changed_tensor_is_read_or_refused(rabbet, name):
    line = ("run", models.linear(), "--input")
    changed = mutations(write(name, str(models.X) if name == "x.txt" else models.X).read_bytes(), 20)
    assert count_errors(rabbet(*line, write(name, content), codes=[0, ERROR]) for content in changed) > 2


def tflite_with_every_table() -> bytes:
    quantised = Graph("quantised").tensor("x y", [2], Type.INT8, scale=[0.5], zeroPoint=[3])
    late = reshape(Graph().tensor("x", [1]), "x").ports("x shape", "y")
    return serialise(late, cached_sum("decode", 1), quantised.node("ADD", "x x", "y", "Add").ports("x", "y"))


def test_a_cut_tflite_model_is_said_to_be_cut(rabbet):
    for content in cuts(tflite_with_every_table()[:-8], 40):
        assert "cut short" in rabbet.error("compile", write("model.tflite", content)), len(content)


def test_a_changed_tflite_model_is_described_and_compiled_or_refused(rabbet):
    for command, count in ("inspect", 150), ("compile", 40):
        changed = mutations(tflite_with_every_table(), count)
        results = (rabbet(command, write("model.tflite", content), codes=[0, ERROR]) for content in changed)
        assert count_errors(results) > count / 10
