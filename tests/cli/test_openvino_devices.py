"""OpenVINO's devices, against what the vendor's own Python package finds."""

import pytest
from cli import models


@pytest.mark.parametrize("kind", ["gpu", "npu"])
def test_a_device_is_used_if_it_is_there_and_explained_if_not(rabbet, kind):
    found = [name for name in models.import_openvino().Core().available_devices if name.startswith(kind.upper())]
    listed = next(backend for backend in rabbet.json("devices")["backends"] if backend["name"] == "openvino")
    assert [name for name in listed["devices"] if name.startswith(kind.upper())] == found
    line = ("run", models.linear(), "--random", "--backend=openvino", f"--device={kind}")
    if found:
        assert rabbet.json(*line)["device"] == kind
    else:
        assert f"no {kind.upper()}: " in rabbet.error(*line)
