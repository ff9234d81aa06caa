"""rabbet run on several files for one input, and what its table folds."""

from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import ERROR, shared_folder
from onnx.helper import make_node
from PIL import Image


@pytest.fixture
def files(rabbet):
    Path("in/more").mkdir(parents=True)
    models.write("in/.hidden", "x")
    return [models.write(f"in/{name}.npy", np.array([[index, 0, 0]], "f4")) for index, name in enumerate("abc")]


def firsts(report):
    return [(Path(result["input"]).name, result["outputs"][0]["first_values"][1]) for result in report["results"]]


def test_a_folder_a_pattern_and_a_repeated_flag_are_alike(rabbet, files):
    for given in (
        ("--input=in",),
        ("--input", *files),
        ("--input=x=in/*.npy",),
        ("--input", *files[:2], "--input", files[2]),
        [f"--input={file}" for file in files],
        [f"--input=x={file}" for file in files],
    ):
        assert firsts(rabbet.json("run", models.linear(), *given)) == [("a.npy", 0), ("b.npy", 1), ("c.npy", 2)]
    assert rabbet("run", "model.onnx", "--input=in/", "--output-dir=out", "--verbose").err.count("rabbet: load ") == 1
    np.testing.assert_array_equal(np.load("out/c.npy/y.npy"), 2 * models.WEIGHTS[:1])


def test_a_patterns_files_go_to_the_input_that_they_follow(rabbet, files):
    ports = [models.port(name, "f4", [1, 3]) for name in "aby"]
    model = models.save([make_node("Sub", ["a", "b"], ["y"])], ports[:2], ports[2:])
    one = models.write("one.txt", "5 0 0")
    for given, expected in (
        (("--input", *files, "--input", one), [-5, -4, -3]),
        (("--input", one, "--input", *files), [5, 4, 3]),
        ((f"--input=b={files[0]}", *files[1:], f"--input=a={one}"), [5, 4, 3]),
    ):
        results = rabbet.json("run", model, *given)["results"]
        assert [result["outputs"][0]["first_values"][0] for result in results] == expected
    assert "'missing.txt', and there is no such file" in rabbet.error("run", model, "--input=missing.txt", one)


def test_each_change_to_a_file_is_reported_once(rabbet, files):
    for file in files[1:]:
        models.write(file, models.X.astype("f8"))
    assert rabbet("run", models.linear(), "--input=in").err.count("float64") == 1


def test_a_bad_file_fails_alone(rabbet, files):
    models.write(files[1], "not a tensor")
    result = rabbet("run", models.linear(), "--input=in", "--json", codes=[ERROR])
    assert ["error" in each for each in result.json["results"]] == [False, True, False] and "b.npy" in result.err
    assert rabbet("run", "model.onnx", "--input=in", "--bgr", codes=[ERROR]).out == ""


def test_each_file_has_fresh_state_and_the_other_inputs(rabbet, files):
    nodes = [make_node("Sum", ["x", "z", "state"], ["new_state"]), make_node("Identity", ["new_state"], ["y"])]
    inputs, outputs = (
        [models.port(name, "f4", [1, 3]) for name in names] for names in (["x", "z", "state"], ["y", "new_state"])
    )
    model = models.save(nodes, inputs, outputs)
    report = rabbet.json("run", model, "--input=x=in", "--input=z=[[0,5,0]]")
    assert [result["outputs"][0]["first_values"] for result in report["results"]] == [[0, 5, 0], [1, 5, 0], [2, 5, 0]]
    assert "only one input" in rabbet.error("run", model, "--input=x=in", "--input=z=in")


def test_what_would_be_lost_or_do_nothing_is_refused(rabbet, files):
    assert "holds no files" in rabbet.error("run", models.linear(), "--input=in/more")
    twin = models.write("in/more/a.npy", models.X)
    assert "two files are named 'a.npy'" in rabbet.error(
        "run", "model.onnx", "--input", files[0], twin, "--output-dir=out"
    )
    assert "one argument too many" in rabbet.error("run", "model.onnx", *models.X_INPUT, twin)
    assert "--bgr is for images" in rabbet.error("run", "model.onnx", *models.X_INPUT, "--bgr")


@pytest.mark.parametrize("flags", [(), ("--preprocess=imagenet",)])
def test_bgr_swaps_the_channels_with_their_means(rabbet, flags):
    Image.new("RGB", (8, 8), (200, 100, 20)).save("photo.png")
    line = (models.copies({"x": ("f4", [1, 3, 4, 4])}), "--input=photo.png", *flags)
    np.testing.assert_array_equal(rabbet.outputs(*line, "--bgr")["x_out"], rabbet.outputs(*line)["x_out"][:, ::-1])


def test_state_outputs_are_one_line(rabbet):
    line = ("run", shared_folder("litertlm") / "tiny.litertlm", "--input=tokens=[[1]]")
    assert [row[0][:22] for row in rabbet(*line).rows[-2:]] == ["logits", "and 4 outputs of state"]
    assert len(rabbet.json(*line)["outputs"]) == 5
