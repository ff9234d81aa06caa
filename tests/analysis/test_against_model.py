"""A uint8 NHWC TFLite model against its float NCHW source."""

import numpy as np
import pytest
from cli.driver import DISAGREE
from cli.models import port, save, write
from onnx import helper, numpy_helper
from PIL import Image
from tflite_writer import Graph, Type, serialise

GAINS = np.float32([1, 0.5, 0.25])
LINE = ("verify", "converted.tflite", "--against-model", "source.onnx", "--samples", "samples")


@pytest.fixture(autouse=True)
def pair(rabbet):
    """Each scales the channels of an image that runs from 0 to 1."""
    ports = (
        [port("image", "f4", [1, 3, 4, 5])],
        [port("unused", "f4", [1, 3, 4, 5]), port("dimmed", "f4", [1, 3, 4, 5])],
    )
    nodes = [helper.make_node("Mul", ["image", "gains"], ["dimmed"]), helper.make_node("Neg", ["image"], ["unused"])]
    save(nodes, *ports, [numpy_helper.from_array(GAINS.reshape(3, 1, 1), "gains")], path="source.onnx")
    graph = Graph().tensor("x y", [1, 4, 5, 3], Type.UINT8, scale=[1 / 255], zeroPoint=[0]).tensor("a b", [1, 4, 5, 3])
    graph.constant("gains", GAINS).node("DEQUANTIZE", "x", "a").node("MUL", "a gains", "b", "Mul").node(
        "QUANTIZE", "b", "y"
    )
    write("converted.tflite", serialise(graph.ports("x", "y")))
    for index, brightest in enumerate([256, 256, 32]):
        write(f"samples/{index}.npy", np.random.default_rng(index).integers(0, brightest, (1, 4, 5, 3), "u1"))


def test_layouts_scales_and_names_are_bridged(rabbet):
    report = rabbet.json(*LINE, "--against-std", 255, "--map", "y=dimmed")
    [found] = report["outputs"]
    assert report["samples"] == 3 and found["max_abs"] <= 0.51 / 255
    assert found["sample"] == "2.npy" and found["median"]["rel_l2"] < found["rel_l2"] / 4


@pytest.mark.parametrize(
    "flags",
    [
        "--against-std 128 --map y=dimmed",
        "--against-std 255 --against-mean 0,100,0 --map y=dimmed",
        "--against-std 255 --map y=unused",
    ],
)
def test_other_preprocessing_or_another_output_differs(rabbet, flags):
    assert not rabbet.json(*LINE, *flags.split(), codes=[DISAGREE])["passed"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--map y=nothing", "nothing"),
        ("--against-mean 1,2 --map y=dimmed", "has 3 channels"),
        ("--save-repro part", "same model"),
    ],
)
def test_what_cannot_be_bridged_is_named(rabbet, flags, words):
    assert words in rabbet.error(*LINE, *flags.split())


def test_a_port_that_has_its_namesake_is_not_paired_again(rabbet):
    for path, names in {"one.onnx": "ab", "other.onnx": "bc"}.items():
        nodes = [helper.make_node("Neg" if name == "b" else "Abs", ["x"], [name]) for name in names]
        save(nodes, [port("x", "f4", [2])], [port(name, "f4", [2]) for name in names], path=path)
    rabbet("verify", "one.onnx", "--against-model", "other.onnx", "--input", "x=[1,2]")


def test_both_sides_of_an_image_are_in_one_unit(rabbet):
    Image.fromarray(np.load("samples/0.npy")[0]).save("image.png")
    line = ("verify", "source.onnx", "--against-model", "source.onnx", "--input", "image.png", "--against-std", 255)
    assert "--std 255 if it takes 0 to 1" in rabbet.error(*line)
    assert "from 0 to 255" in rabbet.error(*line, "--std", 0.5)
    assert rabbet(*line, "--std", 255).err.count("from 0 to 255, then x / 255") == 1
    rabbet(*line, "--std", 1, codes=[DISAGREE])
    rabbet(*LINE[:4], *line[4:], "--map", "y=dimmed")


def test_only_a_whole_word_makes_an_input_a_mask(rabbet):
    for op in ("Max", "Mul"):
        nodes = [helper.make_node(op, ["masked_image"] * 2, ["y"])]
        save(nodes, [port("masked_image", "f4", [8])], [port("y", "f4", [8])], path=op)
    rabbet("verify", "Max", "--against-model", "Mul", codes=[DISAGREE])


def save_layers(path, rounds_badly=None):
    """Three products in a row. With a layer to round badly, all have weights of 8 bits, and that one's are coarse."""
    nodes, weights = [], []
    for layer, values in enumerate(np.random.default_rng(1).normal(size=(3, 32, 32)).astype("f4")):
        if rounds_badly is None:
            weights.append(numpy_helper.from_array(values, f"w{layer}"))
        else:
            scale = np.float32(0.2 if layer == rounds_badly else 0.04)
            codes = np.rint(values / scale).astype("i1")
            weights += [numpy_helper.from_array(codes, f"q{layer}"), numpy_helper.from_array(scale, f"s{layer}")]
            nodes.append(helper.make_node("DequantizeLinear", [f"q{layer}", f"s{layer}"], [f"w{layer}"]))
        nodes.append(helper.make_node("MatMul", [f"t{layer}", f"w{layer}"], [f"t{layer + 1}"], f"layer {layer}"))
    return save(nodes, [port("t0", "f4", [4, 32])], [port("t3", "f4", [4, 32])], weights, path=path)


def test_quantised_weights_behind_float_ports_choose_the_tolerance(rabbet):
    line = ("verify", save_layers("int8.onnx", rounds_badly=1), "--against-model", save_layers("float.onnx"))
    [found] = rabbet.json(*line)["outputs"]
    assert 0.01 < found["rel_l2"] < 0.1
    rabbet(*line, "--min-cosine", 0.9999, codes=[DISAGREE])
    rabbet(*line, "--rtol", 1e-3, "--atol", 1e-3, codes=[DISAGREE])
    layers = rabbet.json(*line, "--locate")["error_growth"]["layers"]
    assert layers[0]["node"] == "layer 1" and layers[0]["growth"] > 2 * layers[1]["growth"]


def test_a_cosine_that_is_given_replaces_the_tolerances(rabbet):
    for path, gain in {"one.onnx": 1, "other.onnx": 2}.items():
        weights = [numpy_helper.from_array(np.float32(gain), "gain")]
        save(
            [helper.make_node("Mul", ["x", "gain"], ["y"])],
            [port("x", "f4", [8])],
            [port("y", "f4", [8])],
            weights,
            path,
        )
    rabbet("verify", "one.onnx", "--against-model", "other.onnx", codes=[DISAGREE])
    rabbet("verify", "one.onnx", "--against-model", "other.onnx", "--min-cosine", 0.999)
