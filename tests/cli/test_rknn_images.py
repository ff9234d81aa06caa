"""A photo reaches a Rockchip model, and its source, as the file says and with no flags. The runtime is the stand-in."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, DISAGREE
from onnx.helper import make_node
from PIL import Image

STAND_IN = {"RABBET_RKNN_LIB": str(BUILD / "tests/rknn/librknn_stand_in.so")}
MEAN, STD = [100, 120.5, 8], [64, 32.0, 128]
SHAPE = [1, 3, 4, 5]
PIXELS = (np.arange(60).reshape(4, 5, 3) * 37).astype("u1")


def save_copying_model(is_bgr: bool) -> str:
    note = str({"x": {"layout_ori": "nchw", "mean": MEAN, "std": STD, "rgb2bgr": is_bgr}}).encode()
    trailer = {
        "version": "2.3.2",
        "target_platform": ["rk3588"],
        "program": [1, 0, 0],
        "input_num": 1,
        "output_num": 1,
        "norm_tensor": [{"url": name, "tensor_id": i, "size": SHAPE} for i, name in enumerate("xy")],
        "graph": [
            {"left": side, "left_tensor_id": 0, "right_tensor_id": i} for i, side in enumerate(("input", "output"))
        ],
    }
    text = json.dumps(trailer).encode()
    header = struct.pack("<8sQQ40x", b"RKNN", 6, len(note))
    Path("model.rknn").write_bytes(header + note + struct.pack("<Q", len(text)) + text)
    Image.fromarray(PIXELS).save("photo.png")
    return "model.rknn"


@pytest.mark.parametrize("is_bgr", [False, True])
def test_a_photo_is_normalised_as_the_file_says(rabbet, is_bgr):
    found = rabbet.outputs(save_copying_model(is_bgr), "--input=photo.png", env=STAND_IN)["y"]
    expected = ((PIXELS[..., ::-1] if is_bgr else PIXELS) - np.array(MEAN)) / STD
    np.testing.assert_allclose(found[0], expected.transpose(2, 0, 1), rtol=2**-10)


@pytest.mark.parametrize("is_bgr", [False, True])
@pytest.mark.parametrize(("operator", "code"), [("Identity", 0), ("Neg", DISAGREE)])
def test_the_source_gets_the_same_values(rabbet, is_bgr, operator, code):
    source = models.save([make_node(operator, ["x"], ["y"])], *([models.port(name, "f4", SHAPE)] for name in "xy"))
    line = ("verify", save_copying_model(is_bgr), "--against-model", source, "--input=photo.png")
    assert rabbet.json(*line, env=STAND_IN, codes=[code])["passed"] == (code == 0)
