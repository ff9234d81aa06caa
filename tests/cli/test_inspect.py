"""rabbet inspect, always with no runtime available."""

import numpy as np
import pytest
from cli import models
from cli.driver import NO_RUNTIMES
from onnx import TensorProto, helper, numpy_helper


@pytest.fixture(autouse=True)
def no_runtimes(rabbet):
    rabbet.environment |= NO_RUNTIMES


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_each_format_is_recognised_by_content_and_described(rabbet, model_format):
    report = rabbet.json("inspect", models.convert(models.linear(), model_format).rename("model.download"))
    batch = -1 if model_format == "openvino-ir" else "batch"
    assert report["format"] == model_format
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [batch, 3]}]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": [batch, 4]}]
    assert not rabbet.cache.exists()


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_scalars_unknown_ranks_and_unnamed_dimensions_are_told_apart(rabbet, model_format):
    model = models.copies({"scalar": ("i8", []), "unranked": ("u1", None), "unnamed": ("?", [None, 2])})
    inputs = rabbet.json("inspect", models.convert(model, model_format))["inputs"]
    assert [(port["dtype"], port["shape"]) for port in inputs] == [("int64", []), ("uint8", None), ("bool", [-1, 2])]


def test_the_table_has_a_row_for_each_input_and_output(rabbet):
    result = rabbet("inspect", models.linear())
    assert result.out.startswith("onnx model of 1 node, written by tests\n")
    assert ["x", "float32", "[batch, 3]"] in result.rows and ["y", "float32", "[batch, 4]"] in result.rows


def test_weights_that_an_old_exporter_lists_as_inputs_are_left_out(rabbet):
    x, w, y = (models.port(name, "f4", [2]) for name in "xwy")
    weights = [numpy_helper.from_array(np.ones(2, "f4"), "w")]
    model = models.save([helper.make_node("Add", ["x", "w"], ["y"])], [w, x], [y], weights)
    assert [port["name"] for port in rabbet.json("inspect", model)["inputs"]] == ["x"]


def test_an_ir_input_with_several_names_goes_by_that_of_its_layer(rabbet):
    openvino = models.import_openvino()
    mask = openvino.opset13.parameter([2], np.float32, name="mask")
    mask.output(0).set_names({"45", "mask", "mask.1"})
    openvino.save_model(openvino.Model(openvino.opset13.relu(mask), [mask]), "model.xml")
    assert rabbet.json("inspect", "model.xml")["inputs"][0]["name"] == "mask"


def test_external_data_is_listed_and_its_absence_is_only_a_warning(rabbet, tmp_path):
    model = models.linear_with_external_data()
    assert rabbet.json("inspect", model)["external_files"] == [{"name": "weights.data", "usable": True}]
    (tmp_path / "weights.data").unlink()
    result = rabbet("inspect", model, "--json")
    assert result.json["external_files"] == [{"name": "weights.data", "usable": False}]
    assert "weights.data' is missing" in result.err


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (helper.make_tensor_value_info("x", TensorProto.STRING, [1]), "a tensor of strings"),
        (helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, [1]), "a sequence"),
    ],
)
def test_a_model_that_cannot_run_is_described_and_the_obstacle_named(rabbet, value, kind):
    model = models.save([], [value], [value])
    assert f"'x' is {kind}" in rabbet("inspect", model).err
    assert f"'x' is {kind}" in rabbet.error("run", model)
