"""State belongs to the adapter that it was made under, and an open adapter stays what was opened."""

import os
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from cli import models
from helpers import adapter_for_layer, layer
from onnx import helper, numpy_helper

import rabbet
from adapter import peft_folder
from rabbet import errors

INPUT = {"x": models.X}


def running_sum():
    """y = state + x @ WEIGHTS, which is also the next state."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["step"], name="/dense/MatMul"),
        helper.make_node("Add", ["state", "step"], ["new_state"]),
        helper.make_node("Identity", ["new_state"], ["y"]),
    ]
    state, y, new_state = (models.port(name, "f4", [2, 4]) for name in ("state", "y", "new_state"))
    weights = [numpy_helper.from_array(models.WEIGHTS, "w")]
    return models.save(nodes, [models.port("x", "f4", [2, 3]), state], [y, new_state], weights)


def two_adapters():
    """Each with what it adds to a result."""
    tensors, change = peft_folder.product("dense", 3, 4)
    doubled = {name: 2 * values for name, values in tensors.items()}
    folders = peft_folder.save(tensors, "first"), peft_folder.save(doubled, "second")
    return folders, (models.X @ change, 4 * models.X @ change)


def test_saved_state_restores_only_under_its_own_adapter_and_scale():
    path, ((first, second), _) = running_sum(), two_adapters()
    settings = [
        {},
        {"lora": first},
        {"lora": first, "lora_scale": 0.5},
        {"lora": second},
        {"lora": second, "lora_scale": 2, "merge_lora": True},
        {"lora": first, "lora_scale": 2, "merge_lora": True},
    ]
    for i, saving in enumerate(settings):
        session = rabbet.Model(path, **saving).session(state=True)
        once = session.run(INPUT)["y"]
        saved = session.save_state()
        for j, restoring in enumerate(settings):
            other = rabbet.Model(path, **restoring).session(state=True)
            if i == j:
                other.restore_state(saved)
                np.testing.assert_allclose(other.run(INPUT)["y"], 2 * once, rtol=1e-5)
            else:
                with pytest.raises(errors.AdapterMismatchError, match="the state was saved"):
                    other.restore_state(saved)


def test_the_adapter_changes_in_mid_sequence_only_if_the_caller_says_so():
    (first, second), (first_adds, second_adds) = two_adapters()
    first, second = rabbet.Adapter(first), rabbet.Adapter(second)
    session = rabbet.Model(running_sum(), adapters=[first]).session(state=True)
    session.set_adapter(second)
    session.set_adapter(first)
    session.run(INPUT)
    session.set_adapter(first)
    for adapter, scale in (second, 1), (first, 2), (None, 1):
        with pytest.raises(errors.AdapterMismatchError, match="reset the session first"):
            session.set_adapter(adapter, scale)
    session.set_adapter(second, keep_state=True)
    np.testing.assert_allclose(session.run(INPUT)["y"], 2 * models.Y + first_adds + second_adds, rtol=1e-5)
    session.reset()
    session.set_adapter(None)
    np.testing.assert_allclose(session.run(INPUT)["y"], models.Y, rtol=1e-5)


def overwrite_keeping_the_times(path):
    before = os.stat(path)
    shutil.copyfile("second/adapter_model.safetensors", path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_and_rename(path):
    overwrite_keeping_the_times(path)
    os.rename(path, "renamed")


def store_through_a_mapping_and_chmod(path):
    """Gives the mapping, which has to stay open."""
    before = os.stat(path)
    mapped = np.memmap(path, np.uint8, "r+")
    mapped[-1] = 64
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.chmod(path, 0o400)
    return mapped


@pytest.mark.parametrize(
    "change",
    [
        lambda path: shutil.copyfile("second/adapter_model.safetensors", path),
        lambda path: os.truncate(path, 0),
        overwrite_keeping_the_times,
        overwrite_and_rename,
        store_through_a_mapping_and_chmod,
    ],
    ids=["overwritten", "cut short", "overwritten with its times kept", "also renamed", "through a mapping"],
)
@pytest.mark.parametrize("merged", [False, True])
def test_an_adapter_whose_file_was_written_is_an_error(change, merged):
    (first, _), _ = two_adapters()
    adapter = rabbet.Adapter(first)
    _kept = change(first / "adapter_model.safetensors")
    with pytest.raises(errors.CorruptDataError, match="has changed since it was opened"):
        rabbet.Model(layer(), lora=adapter, merge_lora=merged).run(INPUT)


def test_an_adapter_whose_file_was_written_through_an_older_mapping_is_an_error():
    folder, _ = adapter_for_layer("adapter")
    mapped = np.memmap(folder / "adapter_model.safetensors", np.uint8, "r+")
    mapped[-1] = 0
    adapter = rabbet.Adapter(folder)
    mapped[-1] = 64
    with pytest.raises(errors.CorruptDataError, match="has changed since it was opened"):
        rabbet.Model(layer(), lora=adapter).run(INPUT)


def test_an_adapter_outlives_the_replacement_of_its_file_and_a_fitted_one_any_change():
    (first, second), (adds, _) = two_adapters()
    adapter = rabbet.Adapter(first)
    os.link(first / "adapter_model.safetensors", "kept")
    os.replace(second / "adapter_model.safetensors", first / "adapter_model.safetensors")
    session = rabbet.Model(layer(), lora=adapter).session()
    os.truncate("kept", 0)
    np.testing.assert_allclose(session.run(INPUT)["y"], models.Y + adds, rtol=1e-5)


@pytest.mark.parametrize(
    "change", [lambda path: os.chmod(path, 0o444), lambda path: os.link(path, "kept")], ids=["chmod", "link"]
)
def test_an_adapter_outlives_changes_that_leave_its_bytes_alone(change):
    folder, adds = adapter_for_layer("adapter")
    adapter = rabbet.Adapter(folder)
    rabbet.Adapter(folder).close()
    for file in "adapter_model.safetensors", "adapter_config.json":
        change(folder / file)
        Path("kept").unlink(missing_ok=True)
    model = rabbet.Model(layer(), lora=adapter)
    for each in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(each.run(INPUT)["y"], models.Y + adds, atol=1e-4)


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no tmpfs to write to")
def test_an_adapter_on_tmpfs_stays_what_was_opened():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as parent:
        folder, adds = adapter_for_layer(f"{parent}/adapter")
        mapped = np.memmap(folder / "adapter_model.safetensors", np.uint8, "r+")
        mapped[-1] = mapped[-1]
        adapter = rabbet.Adapter(folder)
        mapped[-1] ^= 64
        np.testing.assert_allclose(rabbet.Model(layer(), lora=adapter).run(INPUT)["y"], models.Y + adds, atol=1e-4)
        with pytest.raises(errors.NotFoundError, match="has changed"):
            pickle.dumps(adapter)
