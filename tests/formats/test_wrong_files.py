"""What people pass in place of a model, its weights or a tensor. The message names the file and says what it is."""

import gzip
import io
import pickle
import zipfile
from pathlib import Path

import onnx
import pytest
from cli import models
from cli.models import write


def archive(*names: str) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as zipped:
        for name in names:
            zipped.writestr(name, bytes(10_000))
    return stream.getvalue()


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90387606\n"
WEB_PAGE = '\n<!doctype html>\n<html class=""><head><title>model.onnx</title></head></html>'
FAILED_DOWNLOADS = {
    "lfs": (LFS_POINTER, "Git LFS pointer"),
    "html": (WEB_PAGE, "HTML page"),
    "empty": ("", "the file is empty"),
}
IMPOSTORS = FAILED_DOWNLOADS | {
    "torch.save": (archive("model/data.pkl", "model/data/0"), "PyTorch checkpoint"),
    "torch.jit": (archive("model/data/0", "model/data.pkl"), "PyTorch checkpoint"),
    "torch.export": (archive("model/data/weights/weight_0"), "PyTorch checkpoint"),
    "old torch.save": (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch checkpoint"),
    "pickle": (pickle.dumps({"weights": [1.0]}, protocol=5), "Python pickle"),
    "npz": (archive("x.npy"), ".npz archive"),
    "zip": (archive("model.onnx"), "zip archive"),
    "gzip": (gzip.compress(b"model"), "gzip"),
    "safetensors": (b'@\0\0\0\0\0\0\0{"w":{"data_offsets":[0,4]}}', "safetensors"),
}


def each(cases: dict):
    return pytest.mark.parametrize(("content", "explanation"), cases.values(), ids=list(cases))


@each(IMPOSTORS)
def test_a_model_that_is_something_else_is_explained(rabbet, content, explanation):
    for command in ("inspect", "run"):
        message = rabbet.error(command, write("model.onnx", content))
        assert "model.onnx" in message and explanation in message


@each(IMPOSTORS)
def test_an_input_that_is_something_else_is_explained(rabbet, content, explanation):
    message = rabbet.error("run", models.copy("u1", ["n"]), "--input", write("x.bin", content))
    assert "x.bin: " in message and explanation in message


def test_a_servers_answer_in_place_of_a_model_is_quoted(rabbet):
    assert "text that starts 'Entry not found'" in rabbet.error("run", write("model.onnx", "Entry not found"))


def test_a_tensor_or_a_folder_in_place_of_a_model_is_explained(rabbet):
    assert "is a NumPy array" in rabbet.error("run", write("x.npy", models.X))
    assert "not an ONNX model" in rabbet.error("run", write("x.pb", models.X))
    assert "is a folder" in rabbet.error("run", ".")


@pytest.fixture(params=["onnx", "openvino-ir"])
def model_and_weights(rabbet, request) -> tuple[Path, Path]:
    if request.param == "onnx":
        return models.linear_with_external_data(), Path("weights.data")
    return models.convert(models.linear(), request.param), Path("model.bin")


def test_missing_weights_are_named_even_after_a_compile(rabbet, model_and_weights):
    model, weights = model_and_weights
    rabbet("compile", model)
    weights.unlink()
    assert f"{weights}' is missing" in rabbet.error("compile", model)


@each(FAILED_DOWNLOADS | {"cut": (bytes(47), "cut short: the model needs 48 bytes, and it has 47")})
def test_weights_that_failed_to_download_are_named(rabbet, model_and_weights, content, explanation):
    model, weights = model_and_weights
    write(weights, content)
    message = rabbet.error("compile", model)
    assert f"{weights}'" in message and explanation in message


def test_weights_outside_the_models_folder_are_refused(rabbet):
    model = onnx.load(models.linear_with_external_data(), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.data"
    assert "outside the model's folder" in rabbet.error("compile", write("inner/model.onnx", model.SerializeToString()))
