"""rabbet run: its report, and the files that it writes."""

from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import COMMON_KEYS, assert_same
from cli.models import X_INPUT, Y
from onnx import TensorProto, helper, numpy_helper


def test_the_report_says_where_the_model_ran_and_what_came_out(rabbet, backend):
    result = rabbet("run", models.linear(), *X_INPUT, "--backend", backend, "--threads", 1, "--json")
    report = result.json
    assert report.keys() >= COMMON_KEYS and result.err == ""
    assert (report["backend"], report["device"], report["precision"], report["threads"]) == (backend, "cpu", "f32", 1)
    assert report["isolation"] != "none" and report["rewrites"] == []
    assert min(report["runtime_load_ms"], report["open_ms"], report["run_ms"]) > 0
    first_values = Y.ravel()[:6].tolist()
    assert report["outputs"] == [
        {"name": "y", "dtype": "float32", "shape": [2, 4], "file": None, "first_values": first_values}
    ]


def test_the_table_shows_name_type_shape_and_first_values(rabbet):
    assert ["y", "float32", "[2, 4]", "16, 18, 20, 22, 32, 36.5, ..."] in rabbet("run", models.linear(), *X_INPUT).rows


def test_extreme_values_stay_valid_json(rabbet):
    model = models.copies({"real": ("f4", [3]), "whole": ("i8", [2])})
    extremes = [-(2**63), 2**63 - 1]
    outputs = rabbet.json("run", model, "--input", "[nan, -inf, 1]", "--input", extremes)["outputs"]
    assert [output["first_values"] for output in outputs] == [[None, None, 1], extremes]


@pytest.mark.parametrize(("model_format", "taker"), [("ort", "onnxruntime"), ("openvino-ir", "openvino")])
def test_a_vendors_own_format_runs_on_that_vendor_alone(rabbet, backend, model_format, taker):
    model = models.convert(models.linear(), model_format)
    if backend == taker:
        assert_same(rabbet.outputs(model, *X_INPUT)["y"], Y)
        assert rabbet.json("run", model, *X_INPUT, "--backend", backend)["cache"] == "hit"
    else:
        assert f"does not take the {model_format} format" in rabbet.error("run", model, "--backend", backend)


def test_external_data_is_found_beside_the_model(rabbet, backend, monkeypatch):
    model = models.linear_with_external_data().resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert_same(rabbet.outputs(model, *X_INPUT, "--backend", backend)["y"], Y)


def test_scalar_and_empty_outputs_are_read_back(rabbet, backend):
    model = models.copies({"scalar": ("f4", []), "empty": ("i4", [1, "n"])})
    outputs = rabbet.outputs(model, "--input", "2.5", "--input", "[[]]", "--backend", backend)
    assert_same(outputs["scalar_out"], np.float32(2.5))
    assert_same(outputs["empty_out"], np.zeros((1, 0), "i4"))


def test_a_type_that_numpy_lacks_is_written_wider(rabbet, backend):
    cast = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)
    y = helper.make_tensor_value_info("y", TensorProto.BFLOAT16, [2])
    model = models.save([cast], [models.port("x", "f4", [2])], [y])
    assert_same(rabbet.outputs(model, "--input", "[1.5, -256]", "--backend", backend)["y"], np.float32([1.5, -256]))


def test_awkward_names_get_distinct_files_inside_the_folder_that_verify_finds(rabbet, backend):
    names = ["a/b", "a_b", "a\\b", "../up", "/root", "..", ".hidden", "x:0", "two\nlines", "日本" * 99, "日本" * 100]
    model = models.copies({f"x{i}": ("i4", [1]) for i in range(len(names))}, names)
    line = (model, "--backend", backend, *(f"--input=[{i}]" for i in range(len(names))))
    assert {name: array[0] for name, array in rabbet.outputs(*line).items()} == {n: i for i, n in enumerate(names)}
    assert len(list(Path("out").glob("[!.]*.npy"))) == len(list(Path().rglob("*.npy"))) == len(names)
    assert np.load("out/a_b.npy")[0] == names.index("a_b")
    assert len(rabbet.json("verify", *line, "--data", "out")["outputs"]) == len(names)


def test_the_output_folder_is_made_with_its_parents(rabbet):
    assert rabbet.json("run", models.linear(), *X_INPUT, "--output-dir", "a/b/")["outputs"][0]["file"] == "a/b/y.npy"
    assert_same(np.load("a/b/y.npy"), Y)


def test_an_output_folder_that_is_a_file_is_an_error(rabbet):
    assert "taken" in rabbet.error("run", models.linear(), *X_INPUT, "--output-dir", models.write("taken", ""))


def test_a_failed_run_gives_the_vendors_reason(rabbet):
    lookup = helper.make_node("Gather", ["table", "ids"], ["y"])
    ports = [models.port("ids", "i8", [1])], [models.port("y", "f4", [1, 4])]
    model = models.save([lookup], *ports, [numpy_helper.from_array(models.WEIGHTS, "table")])
    assert "idx=77" in rabbet.error("run", model, "--input", "[77]", "--backend", "onnxruntime")
