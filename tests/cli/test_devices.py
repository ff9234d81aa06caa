"""rabbet devices, and life without a runtime."""

import re
from pathlib import Path

from cli import models
from cli.driver import ALL_BACKENDS, BACKENDS, NO_RUNTIMES


def without(backend: str, library="no-such-library.so") -> dict[str, str]:
    return {f"RABBET_{backend.upper()}_LIB": str(library)}


def listed(rabbet, **settings) -> dict[str, dict]:
    return {entry["name"]: entry for entry in rabbet.json("devices", **settings)["backends"]}


def test_each_backend_is_listed_with_its_version_library_and_devices(rabbet):
    entries = listed(rabbet)
    rows = rabbet("devices").rows
    assert list(entries) == [*ALL_BACKENDS, "coreml", "rknn"]
    for name, entry in list(entries.items())[: len(ALL_BACKENDS)]:
        assert entry["available"] is True and "cpu" in entry["devices"]
        assert re.match(r"\d+\.\d+", entry["version"]) and Path(entry["path"]).is_file()
        assert [name, entry["version"], ", ".join(entry["devices"]), entry["path"]] in rows


def test_a_missing_runtime_is_listed_with_the_reason(rabbet, backend):
    entries = listed(rabbet, env=without(backend))
    missing = entries.pop(backend)
    assert (missing["available"], missing["version"], missing["devices"]) == (False, None, [])
    assert "no-such-library.so" in missing["reason"]
    assert missing["reason"] in rabbet("devices", env=without(backend)).out
    assert all(entries[name]["available"] for name in ALL_BACKENDS if name != backend)


def test_a_file_that_is_no_library_is_not_available(rabbet, backend):
    entry = listed(rabbet, env=without(backend, models.write("fake.so", "text")))[backend]
    assert not entry["available"] and "fake.so" in entry["reason"]


def test_a_missing_runtime_is_an_error_when_named_and_passed_over_otherwise(rabbet, backend):
    line = ("run", models.linear(), "--random")
    assert f"{backend} is not available" in rabbet.error(*line, "--backend", backend, env=without(backend))
    assert rabbet.json(*line, env=without(backend))["backend"] != backend


def test_with_no_runtime_the_error_names_each(rabbet):
    message = rabbet.error("compile", models.linear(), env=NO_RUNTIMES)
    assert all(f"{name} is not available" in message for name in BACKENDS)


def test_an_unknown_backend_or_device_gets_the_list_of_known_ones(rabbet):
    assert "onnxruntime, litert, openvino" in rabbet.error("compile", models.linear(), "--backend", "ort")
    assert "no device 'tpu'; it has cpu" in rabbet.error("compile", models.linear(), "--device", "tpu")
