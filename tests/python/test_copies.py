"""A copy of a model or an adapter is what was copied, and so is what a pickle gives, unless it raises."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.models import WEIGHTS, X
from helpers import adapter_for_layer, layer
from onnx import numpy_helper

import rabbet
from rabbet.errors import InvalidArgumentError, NotFoundError

Y = X @ WEIGHTS
OPENERS = pytest.mark.parametrize("opener", [rabbet.Model, rabbet.InferenceSession])


def result(model: rabbet.Model | rabbet.InferenceSession) -> np.ndarray:
    return model.run({"x": X})["y"] if isinstance(model, rabbet.Model) else model.run(None, {"x": X})[0]


def negate_weights(path: Path) -> None:
    model = onnx.load(path)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(-WEIGHTS, "w"))
    onnx.save(model, path)


def change_last_value(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(np.float32(7).tobytes())


def change_scale(path: Path) -> None:
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"lora_alpha": config["lora_alpha"] + 1}))


ADAPTER_CHANGES = pytest.mark.parametrize(
    ("file", "change"), [("adapter_model.safetensors", change_last_value), ("adapter_config.json", change_scale)]
)


@OPENERS
def test_a_pickle_opens_only_the_content_that_was_opened(opener):
    path = layer()
    original = path.read_bytes()
    model = opener(path)
    negate_weights(path)
    pickled = pickle.dumps(model)
    with pytest.raises(NotFoundError, match=r"model\.onnx' has changed"):
        pickle.loads(pickled)
    path.unlink()
    with pytest.raises(NotFoundError, match=r"model\.onnx"):
        pickle.loads(pickled)
    path.write_bytes(original)
    np.testing.assert_array_equal(result(pickle.loads(pickled)), Y)


def test_a_pickle_notices_changed_external_weights():
    path = layer()
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    pickled = pickle.dumps(rabbet.Model(path))
    change_last_value(Path("weights"))
    with pytest.raises(NotFoundError, match="has changed"):
        pickle.loads(pickled)


def test_the_digest_goes_by_content_alone():
    path = layer()
    digest = rabbet.Model(path).info.digest
    assert len(bytes.fromhex(digest)) == 32
    assert rabbet.Model(path.read_bytes(), no_optimize=True).info.digest == digest
    negate_weights(path)
    assert rabbet.Model(path).info.digest != digest


def test_a_pickle_notices_a_changed_map():
    folder, adds = adapter_for_layer("adapter", "renamed")
    Path("map.json").write_text('{"renamed": "/dense/MatMul"}')
    pickled = pickle.dumps(rabbet.Model(layer(), lora=folder, lora_map="map.json"))
    np.testing.assert_allclose(result(pickle.loads(pickled)), Y + adds, atol=1e-4)
    Path("map.json").write_text('{"renamed": "w"}')
    with pytest.raises(NotFoundError, match=r"map\.json' has changed"):
        pickle.loads(pickled)


@ADAPTER_CHANGES
def test_a_pickle_notices_a_changed_adapter(file, change):
    folder, _ = adapter_for_layer("adapter")
    pickles = [pickle.dumps(made) for made in (rabbet.Adapter(folder), rabbet.Model(layer(), lora=folder))]
    change(folder / file)
    for pickled in pickles:
        with pytest.raises(NotFoundError, match="adapter' has changed"):
            pickle.loads(pickled)


@ADAPTER_CHANGES
def test_an_adapter_whose_files_changed_after_its_open_is_not_pickled(file, change):
    folder, _ = adapter_for_layer("adapter")
    adapter = rabbet.Adapter(folder)
    change(folder / file)
    with pytest.raises(NotFoundError, match="adapter' has changed"):
        pickle.dumps(adapter)


def test_a_pickled_adapter_opens_from_new_files_with_the_same_content():
    folder, adds = adapter_for_layer("adapter")
    pickled = pickle.dumps(rabbet.Adapter(folder))
    shutil.copytree(folder.rename("moved"), folder)
    np.testing.assert_allclose(result(rabbet.Model(layer(), lora=pickle.loads(pickled))), Y + adds, atol=1e-4)


@OPENERS
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_needs_no_file(opener, duplicate):
    path, (folder, adds) = layer(), adapter_for_layer("adapter")
    model = opener(path, lora=folder)
    negate_weights(path)
    np.testing.assert_allclose(result(duplicate(model)), Y + adds, atol=1e-4)
    path.unlink()
    shutil.rmtree(folder)
    np.testing.assert_allclose(result(duplicate(model)), Y + adds, atol=1e-4)


def test_copies_close_apart_and_a_closed_model_is_copied_from_its_file():
    path = layer()
    model = rabbet.Model(path)
    result(model)
    twin = copy.deepcopy(model)
    assert twin.inputs == model.inputs and twin.inputs is not model.inputs
    model.close()
    np.testing.assert_array_equal(result(twin), Y)
    with pytest.raises(InvalidArgumentError, match="closed"):
        result(model)
    np.testing.assert_array_equal(result(copy.deepcopy(model)), Y)
    negate_weights(path)
    with pytest.raises(NotFoundError, match="has changed"):
        copy.deepcopy(model)


def test_a_copied_adapter_needs_no_file():
    folder, adds = adapter_for_layer("adapter")
    with rabbet.Adapter(folder) as adapter:
        shutil.rmtree(folder)
        twin = copy.deepcopy(adapter)
    np.testing.assert_allclose(result(rabbet.Model(layer(), lora=twin)), Y + adds, atol=1e-4)
